-- How many runs have ended in one status, or are retrying.
-- mode: read
-- request: status
-- answer: count

return { count = redis.call('ZCARD', request.status == 'retrying' and key('retrying') or key('ended', request.status)) }
