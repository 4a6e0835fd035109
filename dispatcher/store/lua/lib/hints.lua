-- A hint ends the blocking wait of one process. It can be lost, so every wait also ends by itself.

local hints = {}

function hints.leave(listener, word)
  redis.call('ZADD', key('wake', listener), '0', word)
end

local function tell_each_pool()
  for _, pool in ipairs(require('pools').all()) do hints.leave(pool, 'work') end
end

local function tell_leader()
  hints.leave('leader', 'plan')
end

function hints.to_workers()
  defer(tell_each_pool)
end

function hints.to_leader()
  defer(tell_leader)
end

return hints
