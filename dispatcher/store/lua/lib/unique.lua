-- Deduplication keys. A key has no deadline while its run is unfinished.

local unique = {}

local function field(run)
  return run.task .. '\t' .. run.key
end

-- Gives the key to `id`, or returns the run that has it.
function unique.take(run, id)
  local name = field(run)
  local holder = redis.call('HGET', key('unique'), name)
  if holder then
    local deadline = redis.call('ZSCORE', key('unique_expiry'), name)
    if holder ~= id and (not deadline or tonumber(deadline) > now) then return holder end
    redis.call('ZREM', key('unique_expiry'), name)
  end
  redis.call('HSET', key('unique'), name, id)
end

function unique.finish(id, run, ending)
  local name = field(run)
  if redis.call('HGET', key('unique'), name) ~= id then return end
  -- A claimed at-most-once run may have had its effect, however it ended.
  if (ending.status == 'succeeded' or run.claimed_once) and run.key_until > now then
    redis.call('ZADD', key('unique_expiry'), run.key_until, name)
  else
    redis.call('HDEL', key('unique'), name)
  end
end

return unique
