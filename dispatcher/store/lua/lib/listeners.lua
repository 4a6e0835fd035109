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

function listeners.succeed(ids, runs)
  local told = {}
  for n, run in ipairs(runs) do
    for _, listener in ipairs(run.listeners) do
      told[listener] = told[listener] or {}
      table.insert(told[listener], ids[n])
    end
    run.listeners = nil
  end
  for listener, ended in pairs(told) do
    redis.call('RPUSH', key('notices', listener), unpack(ended))
    redis.call('PEXPIRE', key('notices', listener), NOTICE_LIFETIME)
  end
end

function listeners.finish(id, run)
  listeners.succeed({ id }, { run })
end

return listeners
