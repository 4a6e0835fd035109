-- Returns a run's ending, or arranges for a notice when it has one.
-- mode: settle
-- request: id, listener
-- answer: missing, or status
-- attached: the result, if it has ended

local MAX_LISTENERS = 16 -- any others find out by asking again

local id = request.id
local run = runs.load(id)
if not run then return { missing = true } end
local status, ended_at = runs.status(id)
if ended_at then
  attach(redis.call('HGET', key('results'), id))
  return { status = status }
end

run.listeners = run.listeners or {}
for _, listener in ipairs(run.listeners) do
  if listener == request.listener then return { status = status } end
end
if #run.listeners >= MAX_LISTENERS then table.remove(run.listeners, 1) end
table.insert(run.listeners, request.listener)
runs.save(id, run)
return { status = status }
