-- How attempts and runs end: picks a transition of states.lua, and makes it.
--
-- An `ending` has the `report` to store, and as needed:
--   due       when the run is to start again
--   alive_at  when an attempt that was cut short was last known to be executing
--   notes     what the attempt has to say to the hooks

local audit = require('audit')
local hooks = require('hooks')
local lanes = require('lanes')
local lines = require('lines')
local runs = require('runs')
local sessions = require('sessions')
local states = require('states')

local endings = {}

local ATTEMPTS_KEPT = 10

local function count(id, run, what, report)
  run.attempts = (run.attempts or 0) + 1
  redis.call('RPUSH', key('attempts', id), report)
  redis.call('LTRIM', key('attempts', id), -ATTEMPTS_KEPT, -1)
  if what == 'failure' then run.failures = (run.failures or 0) + 1 end
end

local function requeue(id, run, ending)
  hooks.call('requeue', id, run, ending)
  local due = ending.due or run.due_at or run.enqueued_at
  run.due_at, run.at_most_once = math.max(due, now), nil
  runs.save(id, run)
  lanes.add(run, { id }, due)
end

local function finish(id, run, ending)
  redis.call('HSET', key('results'), id, ending.report)
  redis.call('ZADD', key('ended', ending.status), now, id)
  audit.count('runs_' .. ending.status)
  hooks.call('finish', id, run, ending)
  if run.corrupt then require('schedule_runs').orphaned(id) end
  -- Only a run that did not succeed can start again, and so needs its header brought up to date.
  if ending.status ~= 'succeeded' then
    run.cancel = nil
    runs.save(id, run)
  end
end

-- The run must be in no lane or line by now, and have no dispatch key.
function endings.apply(name, id, run, ending)
  local transition = states.TRANSITIONS[name]
  ending.transition, ending.status, ending.notes = name, transition.to, ending.notes or {}
  if transition.counts then count(id, run, transition.counts, ending.report) end
  if transition.survived then lanes.clear_suspicion(run) end
  if transition.to == 'waiting' then requeue(id, run, ending) else finish(id, run, ending) end
end

-- Ends a run that is not running. `name` is 'refuse' or 'drop'.
function endings.without_attempt(name, id, run, reason)
  endings.apply(name, id, run, { report = cjson.encode({ error = reason }) })
end

-- The run's header is gone or unreadable, so nothing is known of it but its id.
function endings.vanished(id)
  audit.record('run_corrupt', { run_id = id, reason = 'its record is gone or unreadable' })
  runs.erase({ id })
  require('schedule_runs').orphaned(id)
end

-- Returns false if the run had already ended. A running one ends when its handler has stopped.
function endings.cancel(id, run, reason)
  if states.has_ended(id) then return false end
  local session = sessions.holder(id)
  if session then
    run.cancel = run.cancel or reason
    runs.save(id, run)
    sessions.ask_to_cancel(session, id)
  else
    if not lanes.remove(run, id) then lines.remove(run, id) end
    endings.without_attempt('drop', id, run, reason)
  end
  return true
end

-- The attempt stopped through no fault of the run. `report` is a table.
function endings.interrupt(id, run, report, alive_at, due)
  local name = 'interrupt'
  if run.cancel then
    name, report.error = 'stop', run.cancel
  elseif run.at_most_once then
    name = 'lose'
    audit.record('run_lost', { run_id = id, task = run.task, reason = report.error },
      run.schedule and require('schedules').load(run.schedule))
  elseif report.fatal then
    name = 'give_up'
  end
  endings.apply(name, id, run, { report = cjson.encode(report), alive_at = alive_at, due = due })
end

-- Applies what a worker has reported: outcome, token, report, and perhaps delay and notes.
function endings.settle(id, run, reported)
  local outcome, report, notes = reported.outcome, reported.report, reported.notes
  run.meta = notes and notes.meta or run.meta

  if outcome == 'interrupted' then
    endings.interrupt(id, run, cjson.decode(report), now, reported.delay and now + reported.delay)
  elseif run.cancel then
    local _, started_at = sessions.read_token(reported.token)
    report = cjson.encode({ error = run.cancel, started_at = started_at })
    endings.apply('stop', id, run, { report = report })
  elseif outcome == 'unstarted' then
    if not states.has_started(run) then run.claimed_once = nil end
    if notes and notes.unfit then run.unfit = (run.unfit or '') .. '!' .. notes.unfit end
    endings.apply('hand_back', id, run, { alive_at = now })
  elseif outcome == 'retry' then
    local name = notes and notes.in_step and 'redo_step' or 'retry'
    endings.apply(name, id, run, { report = report, due = now + reported.delay, notes = notes })
  elseif outcome == 'suspended' then
    endings.apply('suspend', id, run, { due = now, notes = notes })
  else
    local name = outcome == 'succeeded' and 'succeed' or 'fail'
    endings.apply(name, id, run, { report = report, notes = notes })
  end
end

return endings
