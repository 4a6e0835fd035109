-- Gives failed, cancelled or lost runs a fresh set of retries. They start in the order given.
-- mode: grow
-- request: ids, after (the `last` of the call before, if these are to follow its runs)
-- answer: last, and outcomes, each with nothing, or missing, status (if it cannot be retried),
--   refusal (a hook's reason), or holder (of its key, if that is taken)

local headers = require('headers')
local hooks = require('hooks')
local lanes = require('lanes')
local runs = require('runs')
local schedules = require('schedules')
local states = require('states')
local unique = require('unique')

local last = request.after

-- Runs that are due together start in the order of their ids, so a lower id needs a later time.
local function next_time(id)
  local time = last and math.max(now, last.time + (id < last.id and 1 or 0)) or now
  last = { id = id, time = time }
  return time
end

local function revive(id)
  local run = headers.load(id)
  if not run then return { missing = true } end
  local status = states.of(id)
  if not states.allows('revive', status) then return { status = status } end
  local is_allowed, refusal = hooks.call('may_revive', id, run)
  if not is_allowed then return { refusal = refusal } end
  local holder = run.key and unique.take(run, id)
  if holder then return { holder = holder } end

  redis.call('ZREM', key('ended', status), id)
  redis.call('HDEL', key('results'), id)
  run.failures, run.at_most_once, run.unfit, run.due_at = nil, nil, nil, now
  lanes.clear_suspicion(run)
  local s = run.schedule and schedules.load(run.schedule)
  if not s or s.deleted then run.schedule = nil end
  hooks.call('revive', id, run)

  if run.schedule then
    run.role, run.started, run.reason = 'manual', nil, 'retried by hand'
    runs.save(id, run)
    schedules.add_manual(s, id)
    schedules.save(s)
  else
    run.due_at = next_time(id)
    runs.place(run, { id }, run.due_at)
    runs.save(id, run)
  end
  return {}
end

local outcomes = {}
for n, id in ipairs(request.ids) do outcomes[n] = revive(id) end
return { outcomes = outcomes, last = last }
