-- The hooks of a run that has a record, and the beginning of its waits.

local lanes = require('lanes')
local record = require('steps/record')
local waits = require('steps/waits')

local durable = {}

local function look(id, run)
  local wait = run.wait
  if wait.reason == 'answer' then return require('steps/answers').look(id, run) end
  if wait.reason == 'children' then return require('steps/calls').look(id, run) end
  if wait.ends <= now then waits.resolve(id, run, 'succeeded') end
end

local function abandon(id, run)
  local reason = run.wait.reason
  waits.resolve(id, run, 'cancelled')
  if reason == 'children' then require('steps/calls').abandon(id) end
end

-- `asked` has the fields of a wait (see waits.lua), with `delay` if it does not say when it `ends`,
-- what `calls.begin` takes, and `again` if the entry that it has left is of no use.
function durable.begin_wait(id, asked)
  local run = require('headers').load(id)
  if run.wait and run.wait.field == asked.field then return end
  if asked.again then record.forget(id, asked.field) end
  if redis.call('HEXISTS', record.entries(id), asked.field) == 1 then return end
  if run.wait then abandon(id, run) end

  local since = asked.since or now
  local wait = { since = since, ends = asked.ends or asked.delay and since + asked.delay }
  for _, name in ipairs({ 'field', 'order', 'reason', 'type', 'correlation_id', 'after', 'count' }) do
    wait[name] = asked[name]
  end
  waits.open(id, run, wait)
  if wait.reason == 'answer' then require('steps/answers').begin(wait) end
  if wait.reason == 'children' then require('steps/calls').begin(id, wait, asked) end
  look(id, run)
  require('runs').save(id, run)
end

function durable.admit(id, run)
  if not run.wait then return true end
  run.wait.suspended = nil
  look(id, run)
  return true
end

local function note_failures(id, run, ending)
  for _, field in ipairs(ending.notes.spoiled_steps or {}) do record.forget(id, field) end
  local fields = ending.notes.failed_steps
  if fields then run.failed_steps = fields[1] and fields or nil end
end

function durable.requeue(id, run, ending)
  note_failures(id, run, ending)
  if not (ending.notes.waits and run.wait) then return end
  run.wait.suspended = true
  ending.due = run.wait.look_again and now or run.wait.ends or lanes.NEVER
end

function durable.finish(id, run, ending)
  note_failures(id, run, ending)
  if run.wait then abandon(id, run) end
  -- Only a run that can start again has a use for them.
  if ending.status == 'succeeded' then redis.call('UNLINK', record.values(id)) end
end

-- Its replay would read the same artifacts again, and then move the position back.
function durable.may_revive(_, run)
  for type_name, position in pairs((decode(run.inputs) or {}).positions or {}) do
    if require('board/readers').position(run.task, run.schedule, type_name) ~= position then
      return false, 'a later run has read on in ' .. type_name .. ', and so has done its work'
    end
  end
end

function durable.revive(id, run)
  for _, field in ipairs(run.failed_steps or {}) do record.forget(id, field) end
  run.failed_steps = nil
end

function durable.erase(id)
  redis.call('UNLINK', record.entries(id), record.values(id))
end

local function explain(id, wait)
  if wait.reason == 'sleep' then return 'sleeping' end
  if wait.reason == 'answer' then return 'waiting for ' .. wait.type .. ' on ' .. wait.correlation_id end
  local left = redis.call('HLEN', key('awaited', id)) - 1
  return 'waiting for ' .. (left == 1 and 'a child' or left .. ' children')
end

function durable.describe(id, run, view)
  local wait = not view.ended_at and run.wait
  if wait and wait.suspended and (wait.ends or math.huge) > now then view.wait_reason = explain(id, wait) end
  view.suspended = wait and wait.suspended or nil
  if not request.history then return end
  view.steps = record.describe(id)
  if wait then
    local kind, name = record.split(wait.field)
    table.insert(view.steps, {
      kind = kind, name = name, order = wait.order, started_at = wait.since, ends_at = wait.ends,
      status = 'waiting',
    })
  end
end

return durable
