-- Reads the endings of runs, and arranges for a notice from each that has none yet.
-- mode: settle
-- request: ids, and for each its listener
-- answer: statuses of the first runs, as many as fit a call: a status, or 'missing'
-- attached: the result of each of those that has ended

local listeners = require('listeners')
local runs = require('runs')
local states = require('states')

local MAX_BYTES = 8 * 1024 * 1024
local ids, statuses, size = request.ids, {}, 0
local stored, known = redis.call('HMGET', key('runs'), unpack(ids)), states.of_many(ids)

for n, id in ipairs(ids) do
  statuses[n] = stored[n] and known[n] or 'missing'
  if statuses[n] == 'waiting' or statuses[n] == 'running' then
    if not string.find(stored[n], request.listeners[n], 1, true) then
      local run = runs.current(id, stored[n])
      if listeners.add(run, request.listeners[n]) then runs.save(id, run) end
    end
  elseif stored[n] then
    local result = redis.call('HGET', key('results'), id) or '{}'
    attach(result)
    size = size + #result
    if size > MAX_BYTES then break end
  end
end
return { statuses = statuses }
