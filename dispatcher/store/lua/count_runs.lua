-- How many runs have ended in one status, or are retrying.
-- mode: read
-- request: status
-- answer: count

local index = request.status == 'retrying' and key('retrying') or key('ended', request.status)
return { count = redis.call('ZCARD', index) }
