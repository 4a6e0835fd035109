-- Starts one run that is due now and has no key or limit. A test holds what it stores equal to what
-- enqueue.lua would. It exists because for one run, loading modules costs as much as writing.
-- mode: grow
-- request: the run's header, but for the time
-- blobs: the id, and the arguments

local id, score = blob(1), tostring(now)
request.enqueued_at = now
-- The caller made the id, so finding it means that this call is a re-send.
if redis.call('HSETNX', key('runs'), id, cjson.encode(request)) == 0 then return end
redis.call('HSET', key('args'), id, blob(2))
require('sizes').note(blob(2))

local lane = request.priority .. '\t' .. request.queue .. '\t' .. request.task .. '\t'
redis.call('ZADD', key('lane', lane), score, id)
if redis.call('ZADD', key('lanes'), 'LT', 'CH', score, lane) == 1 then
  require('reach').announce(lane, now)
end
