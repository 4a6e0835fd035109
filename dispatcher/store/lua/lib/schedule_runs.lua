-- What a schedule's runs do to it as they start, stall and end.
--
-- A grid schedule notes when a run of it was really under way (`busy`, and `busy_since` for the
-- open span). The leader calls a slot inside such a span an overlap, and any other late one missed.

local audit = require('audit')
local hooks = require('hooks')
local reminders = require('reminders')
local runs = require('runs')
local schedules = require('schedules')

local schedule_runs = {}

local BUSY_SPANS_KEPT = 16
local MAX_PLANNING_DELAY = 3000
-- A retry that is claimed later than this had no worker, so the slots meanwhile were missed.
local MAX_RETRY_LATENESS = 60000

local function open_busy_span(s, run)
  if s.grid and s.overlap ~= 'allow' and not run.one_at_a_time then
    s.busy_since = s.busy_since or now
  end
end

local function close_busy_span(s, at)
  if not s.busy_since then return end
  local kept = {}
  for _, span in ipairs(s.busy or {}) do
    if span[2] > s.position then kept[#kept + 1] = span end
  end
  if at > s.busy_since then kept[#kept + 1] = { s.busy_since, at } end
  if #kept > BUSY_SPANS_KEPT then table.remove(kept, 1) end
  s.busy, s.busy_since, s.busy_until = kept[1] and kept or nil, nil, at
end

local function admit_slot(s, id, run)
  if s.slot_run ~= id then
    runs.erase({ id })
    return false
  end
  local stale = run.stale_at and now >= run.stale_at
  local overlapped = not run.decided and (run.due_at or run.fire_time) < (s.busy_until or 0)
  if stale or overlapped or schedules.is_blocked(s, run) or run.fire_time <= s.position then
    schedules.withdraw(s, 'slot_run')
    s.found_stale = stale or nil
    schedules.ask_leader(s, now)
    return false
  end
  s.slot_run, s.found_stale = nil, nil
  s.position, s.upcoming = run.fire_time, run.next_slot
  -- Planning a far slot can wait, which leaves Redis to the workers when many fire at once.
  local slack = math.floor((run.next_slot - now) / 20)
  schedules.ask_leader(s, now + math.max(0, math.min(slack, MAX_PLANNING_DELAY)))
  return true
end

-- Clears whatever the starting run is the answer to, and returns why it runs.
local function consume_own(s)
  local reason = (s.wake_at or (s.remind_at and s.remind_at <= now)) and 'woken' or nil
  if s.followup_at and s.followup_at <= now then
    reason, s.followup_at, s.followup_reason = 'follow-up: ' .. s.followup_reason, nil, nil
  end
  if s.next_at and s.next_at <= now then
    reason = reason or s.next_reason or 'due'
    s.fired = s.fired or s.kind == 'once' or nil
    s.next_at = nil
  end
  s.own_run = nil
  return reason
end

local function start(s, id, run, reason)
  run.started, run.brief = true, s.brief
  run.iteration = run.iteration or s.iteration
  run.idle_streak, run.tracked = s.idle_streak, s.tracked
  if run.role ~= 'manual' then
    s.iteration = s.iteration + 1
    reminders.take(s, now)
    run.wakes, s.wakes, s.wake_at = s.wakes, nil, nil
  end
  if s.current then redis.call('SADD', key('overlapped', s.id), s.current) end
  s.flying, s.current, s.last_started_at = s.flying + 1, id, now
  s.one_at_a_time = run.one_at_a_time
  open_busy_span(s, run)
  local event = {
    run_id = id, fire_time = run.fire_time, iteration = run.iteration, reason = reason,
    wakes = run.wakes, self_paced = s.kind == 'self-paced' or nil,
  }
  hooks.schedule('start', s, run, event)
  audit.record('dispatched', event, s)
end

-- Settles, at the claim, whether a fire event becomes a run.
function schedule_runs.admit(id, run)
  local s = schedules.load(run.schedule)
  if not s then
    schedules.mark_broken(run.schedule)
    -- Nothing can vouch for a fire event any more. A run that started or was asked for goes on.
    if run.started or run.role == 'manual' then return true end
    runs.erase({ id })
    return false
  end
  local admitted = true
  if run.started then
    if run.due_at and now - run.due_at > MAX_RETRY_LATENESS then close_busy_span(s, run.due_at) end
    open_busy_span(s, run)
  elseif run.role == 'slot' then
    admitted = admit_slot(s, id, run)
    if admitted then start(s, id, run, run.catching_up and 'catching up' or 'due') end
  elseif run.role == 'own' then
    admitted = s.own_run == id
    if admitted then start(s, id, run, consume_own(s)) else runs.erase({ id }) end
  else
    s.manual_run = nil
    admitted = not schedules.is_blocked(s, run)
    if admitted then start(s, id, run, run.reason) else schedules.add_manual(s, id, true) end
  end
  if admitted then hooks.schedule('claim', s, run) end
  schedules.save(s)
  return admitted
end

function schedule_runs.requeue(_, run, ending)
  local s = ending.alive_at and run.started and schedules.load(run.schedule)
  if not s then return end
  -- The run is still in flight, but has had no worker since then.
  close_busy_span(s, ending.alive_at + 1)
  schedules.save(s)
end

local function rearm(s, from, notes)
  if s.kind == 'interval' then return schedules.set_next(s, from + s.period) end
  hooks.rearm(s, from, notes)
end

local function cancelled_before_start(s, id, run)
  audit.record('slot_cancelled', { run_id = id, fire_time = run.fire_time }, s)
  if s.slot_run == id then
    s.slot_run, s.position, s.upcoming = nil, run.fire_time, run.next_slot
  elseif s.own_run == id then
    for _, field in ipairs({ 'wake_at', 'followup_at' }) do
      if s[field] and s[field] <= s.own_at then s[field] = nil end
    end
    reminders.take(s, s.own_at) -- like wakes, they are left for whichever run comes next
    if s.next_at and s.next_at <= s.own_at then
      s.fired, s.next_at = s.fired or s.kind == 'once' or nil, nil
      rearm(s, math.max(now, s.own_at), {})
    end
    s.own_run = nil
  elseif s.manual_run == id then
    s.manual_run = nil
  end
end

-- Release 0.1 leaves behind the ids of the runs that it ends.
local function forget_overlapped(s, id)
  local older = key('overlapped', s.id)
  if s.flying == 0 then redis.call('UNLINK', older) else redis.call('SREM', older, id) end
end

function schedule_runs.finish(id, run, ending)
  local s = schedules.load(run.schedule)
  if not s then return schedules.mark_broken(run.schedule) end
  if run.started then
    s.flying = math.max(0, s.flying - 1)
    s.last_run, s.last_status, s.last_ended_at = id, ending.status, now
    if ending.status == 'succeeded' then s.last_success_at = now end
    if s.current == id then s.current = nil else forget_overlapped(s, id) end
    close_busy_span(s, ending.alive_at and ending.alive_at + 1 or now)
    if s.inherited then
      -- It belonged to a deleted schedule of this id, and has no say in when this one runs.
      s.inherited = s.inherited > 1 and s.inherited - 1 or nil
    else
      rearm(s, now, ending.notes)
      hooks.schedule('finish', s, run, ending)
    end
  else
    cancelled_before_start(s, id, run)
  end
  if s.grid and not s.slot_run and not redis.call('ZSCORE', key('agenda'), s.id) then
    schedules.ask_leader(s, now)
  elseif s.grid and s.upcoming and s.upcoming <= now then
    schedules.ask_leader(s, now)
  end
  schedules.save(s)
end

function schedule_runs.succeed(ids, ended)
  local ending = { status = 'succeeded', notes = {} }
  for n, id in ipairs(ids) do schedule_runs.finish(id, ended[n], ending) end
end

-- The record of the run `id` is corrupt or gone. If a schedule waits on that run, it goes on.
function schedule_runs.orphaned(id)
  local schedule_id = string.match(id, '^(.*)@')
  local s = schedule_id and schedules.load(schedule_id)
  if not s then return end
  if s.current == id or redis.call('SISMEMBER', key('overlapped', s.id), id) == 1 then
    local run = { schedule = s.id, started = true }
    return schedule_runs.finish(id, run, { status = 'failed', notes = {} })
  end
  for _, field in ipairs({ 'slot_run', 'own_run', 'manual_run' }) do
    if s[field] == id then
      s[field] = nil
      if s.grid then schedules.ask_leader(s, now) end
    end
  end
  schedules.save(s)
end

return schedule_runs
