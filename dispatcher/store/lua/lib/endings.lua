-- How attempts and runs end. The caller has already checked the token and freed the dispatch key.

local ATTEMPTS_KEPT = 10
local NOTICE_LIFETIME = 60000

local function remember_attempt(id, run, report)
  run.attempts = (run.attempts or 0) + 1
  redis.call('RPUSH', key('attempts', id), report)
  redis.call('LTRIM', key('attempts', id), -ATTEMPTS_KEPT, -1)
end

local function wait_again(id, run, due)
  if run.arq then arq.waits_again(run) end
  run.due_at, run.at_most_once = math.max(due, now), nil
  runs.save(id, run)
  lanes.add(run, { id }, due)
end

-- `pacing` is what the last attempt asked of its schedule, if anything.
function endings.finish(id, run, status, result, pacing)
  local trackers = run.trackers
  for _, listener in ipairs(run.listeners or {}) do
    redis.call('RPUSH', key('notices', listener), id)
    redis.call('PEXPIRE', key('notices', listener), NOTICE_LIFETIME)
  end
  if run.arq or run.arq_sent then arq.run_ended(id, run, status, result) end
  -- Only a run that did not succeed can start again, and so needs its header brought up to date.
  if status ~= 'succeeded' then
    run.listeners, run.trackers, run.cancel = nil, nil, nil
    runs.save(id, run)
  end
  redis.call('HSET', key('results'), id, result)
  redis.call('ZADD', key('ended', status), now, id)
  audit.count('runs_' .. status)
  if run.key then unique.run_ended(run, id, status) end
  if run.schedule then flights.ended(id, run, status, pacing or {}) end
  if run.corrupt then flights.orphaned(id) end
  for _, schedule_id in ipairs(trackers or {}) do wakes.tracked_run_ended(schedule_id, id) end
end

-- The run's header is gone or unreadable, so nothing is known of it but its id.
function endings.vanished(id)
  audit.record('run_corrupt', { run_id = id, reason = 'its record is gone or unreadable' })
  runs.erase({ id })
  flights.orphaned(id)
end

-- Returns false if the run had already ended. A running one ends when its handler has stopped.
function endings.cancel(id, run, reason)
  if runs.has_ended(id) then return false end
  local session = sessions.holder(id)
  if session then
    run.cancel = run.cancel or reason
    runs.save(id, run)
    sessions.ask_to_cancel(session, id)
  else
    lanes.remove(run, id)
    endings.finish(id, run, 'cancelled', cjson.encode({ error = reason }))
  end
  return true
end

-- The attempt stopped through no fault of the run. It was last known to be executing at `alive_at`.
function endings.interrupt(id, run, report, alive_at)
  if run.cancel then report.error = run.cancel end
  local result = cjson.encode(report)
  remember_attempt(id, run, result)
  if run.schedule then flights.stalled(id, run, alive_at) end
  if run.cancel then
    endings.finish(id, run, 'cancelled', result)
  elseif run.at_most_once then
    audit.record('run_lost', { run_id = id, task = run.task, reason = report.error },
      run.schedule and schedules.load(run.schedule))
    endings.finish(id, run, 'lost', result)
  elseif report.fatal then
    endings.finish(id, run, 'failed', result)
  else
    wait_again(id, run, run.due_at or run.enqueued_at)
  end
end

-- Applies the `ending` that a worker reported: outcome, report (a blob), and what the outcome needs.
-- Its `meta` replaces the run's, which is how later attempts join the trace of the first.
function endings.settle(id, run, ending)
  local outcome, report = ending.outcome, blob(ending.report)
  run.meta = ending.meta or run.meta
  limits.release(run)
  if ending.usage then ledger.commit(ending.usage) end

  if outcome == 'interrupted' then
    endings.interrupt(id, run, cjson.decode(report), now)
  elseif run.cancel then
    local _, started_at = string.match(ending.token, '^(.*):(%d+)$')
    local result = cjson.encode({ error = run.cancel, started_at = tonumber(started_at) })
    remember_attempt(id, run, result)
    endings.finish(id, run, 'cancelled', result)
  elseif outcome == 'succeeded' then
    for _, child in ipairs(ending.children or {}) do runs.create_from_request(child) end
    if ending.drafts then board.publish(ending.drafts, ending.picked) end
    if ending.read then board.advance(ending.read.agent, ending.read.positions) end
    endings.finish(id, run, 'succeeded', report, ending.pacing)
  elseif outcome == 'unstarted' then
    if not run.attempts then run.claimed_once = nil end
    if run.schedule then flights.stalled(id, run, now) end
    wait_again(id, run, run.due_at or run.enqueued_at)
  else
    remember_attempt(id, run, report)
    -- Its worker lived through this attempt, so it is under no suspicion.
    run.failures, run.deaths = (run.failures or 0) + 1, nil
    if outcome == 'retry' then
      wait_again(id, run, now + ending.delay)
    else
      endings.finish(id, run, 'failed', report, ending.pacing)
    end
  end
end
