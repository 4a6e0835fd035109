-- Makes room in a Redis that is nearly full: succeeded runs give up their arguments, oldest first.
-- Nothing needs those any more, since a success is never retried.

local audit = require('audit')

local shedding = {}

local BATCH, BATCH_BYTES = 1000, 4 * 1024 * 1024

-- Returns whether there are more to give up.
function shedding.shed()
  local index = key('ended', 'succeeded')
  -- If the last one has been trimmed, so have all before it.
  local last = redis.call('HGET', key('meta'), 'shed_up_to')
  local first = (last and redis.call('ZRANK', index, last) or -1) + 1
  local ids, bytes = {}, 0
  for _, id in ipairs(redis.call('ZRANGE', index, first, first + BATCH - 1)) do
    ids[#ids + 1], bytes = id, bytes + redis.call('HSTRLEN', key('args'), id)
    if bytes >= BATCH_BYTES then break end
  end
  if #ids == 0 then return false end
  local count = redis.call('HDEL', key('args'), unpack(ids))
  redis.call('HSET', key('meta'), 'shed_up_to', ids[#ids])
  if count > 0 then
    audit.record('arguments_dropped', {
      level = 'warning', count = count, bytes = bytes,
      reason = 'Redis is near its maxmemory. Give it more, or lower succeeded_retention or succeeded_limit',
    })
  end
  return true
end

return shedding
