-- Notes steps of Redis's clock. After one backwards, whatever was timed before it lies far ahead.

local audit = require('audit')
local sessions = require('sessions')

local clock_steps = {}

local LEASES = 200

-- { at, by, reached }: the latest step, and the furthest that the clock had got before any.
function clock_steps.latest()
  return decode(redis.call('HGET', key('meta'), 'clock_step'))
end

function clock_steps.note(by)
  local reached = math.max(now - by, (clock_steps.latest() or {}).reached or 0)
  redis.call('HSET', key('meta'), 'clock_step', cjson.encode({ at = now, by = by, reached = reached }))
  audit.record('clock_stepped', { level = 'warning', by_seconds = by / 1000 })
end

-- A lease that was last renewed in the future runs from now instead.
function clock_steps.bring_leases_back(lease)
  local far = redis.call(
    'ZRANGE', key('leases'), '+inf', now + lease + 1, 'BYSCORE', 'REV', 'LIMIT', 0, LEASES, 'WITHSCORES')
  for i = 1, #far, 2 do
    local renewed_at = sessions.renewed_at(far[i])
    if renewed_at > now then sessions.renew(far[i], far[i + 1] - renewed_at) end
  end
end

return clock_steps
