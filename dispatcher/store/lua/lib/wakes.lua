-- Wakes, follow-ups, tracked runs and re-arming: every way in which a schedule's next run is set
-- without a calendar. They change only the state; `schedules.save` writes the fire event.

local WAKES_KEPT = 100
local TRACKED_KEPT = 1000

-- However many wakes arrive before the next start, one run answers them all.
function wakes.add(s, wake)
  s.wakes, s.wake_at = s.wakes or {}, s.wake_at or now
  if #s.wakes >= WAKES_KEPT then table.remove(s.wakes, 1) end
  wake.at = now
  table.insert(s.wakes, wake)
end

local function position(list, value)
  for i, item in ipairs(list or {}) do
    if item == value then return i end
  end
end

local function report_end(s, run_id)
  wakes.add(s, { reason = 'tracked run ended', run_id = run_id })
end

function wakes.tracked_run_ended(schedule_id, run_id)
  local s = schedules.load(schedule_id)
  local index = s and position(s.tracked, run_id)
  if not index then return end
  table.remove(s.tracked, index)
  if #s.tracked == 0 then s.tracked = nil end
  report_end(s, run_id)
  schedules.save(s)
end

local function track(s, run_id)
  if position(s.tracked, run_id) then return end
  local run = runs.load(run_id)
  if not run or runs.has_ended(run_id) then return report_end(s, run_id) end
  s.tracked, run.trackers = s.tracked or {}, run.trackers or {}
  if #s.tracked >= TRACKED_KEPT then
    audit.record('tracking_dropped', { run_id = table.remove(s.tracked, 1) }, s)
  end
  table.insert(s.tracked, run_id)
  table.insert(run.trackers, s.id)
  runs.save(run_id, run)
end

-- `pacing` is what a run asked of its schedule:
--   track     ids of runs whose end is to wake it
--   followup  { delay, reason, costly }
--   wakeup    a self-paced loop's decision: { delay, reason, cache_warm, idle, costly }
function wakes.accept(s, pacing)
  for _, run_id in ipairs(pacing.track or {}) do track(s, run_id) end
  local followup = pacing.followup
  if not followup or s.kind == 'self-paced' then return end
  -- A follow-up can only bring an interval forward.
  if s.kind == 'interval' and followup.delay >= s.period then return end
  if s.followup_at and s.followup_at <= now + followup.delay then return end
  s.followup_at, s.followup_reason = now + followup.delay, followup.reason
  audit.record('followup_scheduled', {
    delay_seconds = followup.delay / 1000, reason = followup.reason,
    costly = followup.costly or nil,
  }, s)
end

-- Stands in for the decision of a run that was cancelled, or whose worker died.
local function idle_wakeup(s)
  local rung = math.min((s.idle_streak or 0) + 1, #s.idle_delays)
  local delay = s.idle_delays[rung]
  return {
    delay = delay, idle = true, cache_warm = delay < s.cache_ttl,
    reason = 'the run ended without deciding, which counts as idle',
  }
end

function wakes.rearm(s, from, pacing)
  if s.kind == 'interval' then
    flights.set_next(s, from + s.period)
  elseif s.kind == 'self-paced' then
    local wakeup = pacing.wakeup or idle_wakeup(s)
    s.idle_streak = wakeup.idle and (s.idle_streak or 0) + 1 or nil
    s.next_slot, s.next_at, s.next_reason = from + wakeup.delay, from + wakeup.delay, wakeup.reason
    audit.record('wakeup_scheduled', {
      delay_seconds = wakeup.delay / 1000, reason = wakeup.reason, cache_warm = wakeup.cache_warm,
      consecutive_idle = s.idle_streak or 0, active_dispatches = s.tracked or {},
      costly = wakeup.costly or nil,
    }, s)
  end
end
