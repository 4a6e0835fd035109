-- What a run asks of its schedule: follow-ups, runs to track, and a self-paced loop's next wake.

local audit = require('audit')
local schedules = require('schedules')
local tracking = require('cadence/tracking')

local pacing = {}

local function superseded(s, followup, because)
  audit.record('followup_superseded', {
    delay_seconds = followup.delay / 1000, reason = followup.reason, because = because,
  }, s)
end

local function follow_up(s, followup)
  if s.kind == 'interval' and followup.delay > s.period then
    return superseded(s, followup, 'the next run of the interval comes sooner')
  elseif s.followup_at and s.followup_at <= now + followup.delay then
    return superseded(s, followup, 'an earlier follow-up is pending')
  end
  s.followup_at, s.followup_reason = now + followup.delay, followup.reason
  audit.record('followup_scheduled', {
    delay_seconds = followup.delay / 1000, reason = followup.reason,
    costly = followup.costly or nil,
  }, s)
end

-- An item has perhaps track (run ids), followup ({ delay, reason, costly }) and later (the run's
-- other follow-ups); and its schedule, or else run_id, in which case a child is the follow-up.
function pacing.commit(packed, picked)
  for _, n in ipairs(picked) do
    local asked = packed.items[n]
    local s = asked.schedule and schedules.load(asked.schedule)
    for _, followup in ipairs(asked.later or {}) do
      superseded(s, followup, 'its run asked for an earlier one too')
    end
    if asked.run_id then
      audit.record('followup_enqueued', {
        run_id = asked.run_id, delay_seconds = asked.followup.delay / 1000,
        reason = asked.followup.reason,
      })
    elseif s and not s.inherited then -- such a run belonged to a deleted schedule of this id
      for _, run_id in ipairs(asked.track or {}) do tracking.track(s, run_id) end
      if asked.followup then follow_up(s, asked.followup) end
      schedules.save(s)
    end
  end
end

-- Stands in for the decision of a run that was cancelled, or whose worker died.
local function idle_wakeup(s, from)
  local pace = s.pace or {}
  local wakeup = { streak = (s.idle_streak or 0) + 1, worked_at = pace.worked_at }
  wakeup.delay = s.idle_delays[math.min(wakeup.streak, #s.idle_delays)]
  wakeup.reason = 'the run ended without deciding, which counts as idle'
  if s.keeps_warm then
    wakeup.streak, wakeup.reason = s.idle_streak or 0, pace.due_reason or wakeup.reason
    wakeup.delay = pace.due_at and math.max(0, pace.due_at - from) or wakeup.delay
  end
  wakeup.cache_warm = from + wakeup.delay - (pace.called_at or from) < s.cache_ttl
  return wakeup
end

-- `notes.wakeup` is the run's decision: { delay, reason, cache_warm, streak }, perhaps costly,
-- keep_warm, waiting_for and worked; and for an economical loop worked_at, due_at and due_reason.
function pacing.rearm(s, from, notes)
  local wakeup, pace = notes.wakeup or idle_wakeup(s, from), s.pace or {}
  pace.worked_at, pace.due_at, pace.due_reason = wakeup.worked_at, wakeup.due_at, wakeup.due_reason
  s.pace, s.keeps_warm = next(pace) and pace or nil, wakeup.keep_warm
  s.idle_streak = wakeup.streak > 0 and wakeup.streak or nil
  s.next_slot, s.next_at, s.next_reason = from + wakeup.delay, from + wakeup.delay, wakeup.reason
  audit.record('wakeup_scheduled', {
    delay_seconds = wakeup.delay / 1000, reason = wakeup.reason, cache_warm = wakeup.cache_warm,
    consecutive_idle = wakeup.streak, active_dispatches = s.tracked or {},
    costly = wakeup.costly or nil, keep_warm = wakeup.keep_warm,
    waiting_for = wakeup.waiting_for, worked = wakeup.worked,
    cache_age_seconds = pace.called_at and math.max(0, now - pace.called_at) / 1000,
  }, s)
end

-- A keep-warm wake becomes a real run if there is anything else to answer, or no cache left to keep.
function pacing.on_start(s, run, event)
  local pace = s.pace or {}
  local is_late = now - (pace.called_at or 0) >= (s.cache_ttl or 0) or now >= (pace.due_at or math.huge)
  if run.role ~= 'own' or run.wakes then
    s.keeps_warm = nil
  elseif is_late then
    s.keeps_warm, event.reason = nil, 'too late to keep the cache warm'
  else
    run.keep_warm, event.keep_warm, s.iteration = true, true, s.iteration - 1
  end
end

-- At every claim, since an earlier attempt may have called the model.
function pacing.on_claim(s, run)
  run.pace = s.pace
end

return pacing
