-- What a run asks of its schedule: follow-ups, runs to track, and a self-paced loop's next wake.

local audit = require('audit')
local schedules = require('schedules')
local tracking = require('cadence/tracking')

local pacing = {}

local function follow_up(s, followup)
  if s.kind == 'self-paced' then return end
  -- A follow-up can only bring an interval forward.
  if s.kind == 'interval' and followup.delay >= s.period then return end
  if s.followup_at and s.followup_at <= now + followup.delay then return end
  s.followup_at, s.followup_reason = now + followup.delay, followup.reason
  audit.record('followup_scheduled', {
    delay_seconds = followup.delay / 1000, reason = followup.reason,
    costly = followup.costly or nil,
  }, s)
end

-- An item has schedule, and perhaps track (run ids) and followup ({ delay, reason, costly }).
function pacing.commit(packed, picked)
  for _, n in ipairs(picked) do
    local asked = packed.items[n]
    local s = schedules.load(asked.schedule)
    -- An inherited run belonged to a deleted schedule of this id, and has no say in this one.
    if s and not s.inherited then
      for _, run_id in ipairs(asked.track or {}) do tracking.track(s, run_id) end
      if asked.followup then follow_up(s, asked.followup) end
      schedules.save(s)
    end
  end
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

-- `notes.wakeup` is the run's decision: { delay, reason, cache_warm, idle, costly }.
function pacing.rearm(s, from, notes)
  local wakeup = notes.wakeup or idle_wakeup(s)
  s.idle_streak = wakeup.idle and (s.idle_streak or 0) + 1 or nil
  s.next_slot, s.next_at, s.next_reason = from + wakeup.delay, from + wakeup.delay, wakeup.reason
  audit.record('wakeup_scheduled', {
    delay_seconds = wakeup.delay / 1000, reason = wakeup.reason, cache_warm = wakeup.cache_warm,
    consecutive_idle = s.idle_streak or 0, active_dispatches = s.tracked or {},
    costly = wakeup.costly or nil,
  }, s)
end

return pacing
