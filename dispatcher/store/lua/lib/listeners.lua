-- Tells clients that wait for a run's result when it has one.

local listeners = {}

local NOTICE_LIFETIME = 60000
local MAX_LISTENERS = 16 -- any others find out by asking again

-- Returns whether the header has changed.
function listeners.add(run, new)
  run.listeners = run.listeners or {}
  for _, listener in ipairs(run.listeners) do
    if listener == new then return false end
  end
  if #run.listeners >= MAX_LISTENERS then table.remove(run.listeners, 1) end
  table.insert(run.listeners, new)
  return true
end

function listeners.finish(id, run)
  for _, listener in ipairs(run.listeners) do
    redis.call('RPUSH', key('notices', listener), id)
    redis.call('PEXPIRE', key('notices', listener), NOTICE_LIFETIME)
  end
  run.listeners = nil
end

return listeners
