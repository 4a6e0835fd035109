-- A schedule's state, and the fire events that follow from it.
--
-- A fire event is a run that waits in its lane ahead of its time. A schedule has at most three:
--   slot_run    the next slot of a grid (every, cron, daily), planned by the leader
--   own_run     whatever needs no calendar: an interval, a one-time or self-paced run, a follow-up,
--               a wake, a reminder
--   manual_run  the first of the runs that people asked for (trigger, backfill, retry); the
--               others wait in the schedule's line
-- Each is only a candidate until a worker claims it (see schedule_runs.lua), so withdrawing one
-- loses nothing.

local audit = require('audit')
local headers = require('headers')
local hints = require('hints')
local hooks = require('hooks')
local lanes = require('lanes')
local lines = require('lines')
local runs = require('runs')

local schedules = {}

local WAKES_KEPT = 100
local SOON = 5 * 60000
local NUMBERS = { 'flying', 'iteration', 'position', 'registered_at', 'not_before', 'audit_limit' }

-- Returns nil for a schedule that is gone, or whose state is too damaged to compute with.
function schedules.load(id)
  local s = decode(redis.call('HGET', key('schedules'), id))
  if not s or s.id ~= id or type(s.task) ~= 'string' then return nil end
  for _, name in ipairs(NUMBERS) do
    if type(s[name]) ~= 'number' then return nil end
  end
  return s
end

-- Reports a schedule that cannot go on, once. Storing it again mends it.
function schedules.mark_broken(id, reason)
  if not redis.call('ZSCORE', key('schedule_ids'), id) then return end
  if redis.call('HSET', key('broken'), id, reason or 'its stored state cannot be read') == 1 then
    local about = schedules.load(id) or { id = id, audit_limit = 1000 }
    audit.record('schedule_broken', { reason = redis.call('HGET', key('broken'), id) }, about)
  end
end

function schedules.is_over(s)
  return s.retired_at or (s.max_repeats and s.iteration >= s.max_repeats)
end

function schedules.is_active(s)
  return not (s.paused_at or s.deleted or schedules.is_over(s))
end

function schedules.leave_agenda(id)
  redis.call('ZREM', key('agenda'), id)
  redis.call('ZREM', key('agenda_soon'), id)
end

function schedules.ask_leader(s, time)
  redis.call('ZADD', key('agenda'), 'LT', time, s.id)
  -- A frequent schedule cannot wait behind a burst of others, which have hours to their next slots.
  local gap = s.period or (s.upcoming and s.upcoming - now)
  if gap and gap > 0 and gap <= SOON then redis.call('ZADD', key('agenda_soon'), gap, s.id) end
  -- The leader looks at least once a second by itself.
  if time < now + 1000 then hints.to_leader() end
end

-- Stores a run of the schedule, to be put in a lane by the caller.
function schedules.new_run(s, id, role, fire_time, due, extras)
  local run = headers.new({ task = s.task, at = due, limit = s.limit, needs = s.needs })
  run.schedule, run.role, run.fire_time = s.id, role, fire_time
  -- An edit by release 0.1 leaves these behind, and they are of the arguments before it.
  for name, value in pairs(s.fields_digest == s.digest and s.fields or {}) do run[name] = value end
  for name, value in pairs(extras or {}) do run[name] = value end
  runs.store(run, { id }, { redis.call('HGET', key('schedule_args'), s.id) or '{}' })
  return run
end

function schedules.withdraw(s, field)
  local id = s[field]
  if not id then return end
  s[field] = nil
  local run = headers.load(id)
  if not run then return end
  lanes.remove(run, id)
  runs.erase({ id })
end

local function earliest(a, b)
  return a and b and math.min(a, b) or a or b
end

-- When the next run that needs no calendar is due.
function schedules.own_time(s)
  if not schedules.is_active(s) then return nil end
  local time
  if s.flying == 0 then
    time = earliest(earliest(s.next_at, s.followup_at), earliest(s.wake_at, s.remind_at))
  elseif s.overlap == 'allow' then
    time = s.followup_at
  end
  return time and math.max(time, s.not_before, s.awaits_look or 0)
end

local function arm_own(s)
  local time = schedules.own_time(s)
  if s.own_run and time == s.own_at then return end
  schedules.withdraw(s, 'own_run')
  s.own_at = time
  if not time then return end
  local fire_time = s.next_at and s.next_at <= time and s.next_slot or time
  local id = s.id .. '@' .. fire_time .. '+' .. s.iteration
  while runs.exists(id) do id = id .. '+' end
  lanes.add(schedules.new_run(s, id, 'own', fire_time, time), { id }, time)
  s.own_run = id
end

function schedules.is_blocked(s, run)
  return s.flying > 0 and (s.overlap ~= 'allow' or run.one_at_a_time or s.one_at_a_time)
end

local function take_manual(s, line)
  local id = lines.ids(line, 0, 0)[1]
  local run = id and headers.load(id)
  if run and schedules.is_blocked(s, run) then return end
  s.has_manual = lines.pop(line) and true or nil
  if run then
    lanes.add(run, { id }, now)
    s.manual_run = id
  elseif id then
    return take_manual(s, line)
  end
end

local function arm_manual(s)
  if not s.has_manual then return end
  local line = lines.of_schedule(s.id)
  if not s.manual_run then take_manual(s, line) end
  lines.index(line, { task = s.task, queue = '', reason = 'behind an earlier run of its schedule' })
end

function schedules.add_manual(s, id, to_front)
  lines.push(lines.of_schedule(s.id), id, to_front)
  s.has_manual = true
end

-- However many wakes arrive before the next start, one run answers them all.
function schedules.add_wake(s, wake)
  s.wakes, s.wake_at = s.wakes or {}, earliest(s.wake_at, now)
  if #s.wakes >= WAKES_KEPT then table.remove(s.wakes, 1) end
  wake.at = now
  table.insert(s.wakes, wake)
end

function schedules.set_next(s, slot, reason)
  local delay = s.jitter and require('jitter').delay(s.jitter_seed, slot, s.jitter) or 0
  s.next_slot, s.next_at, s.next_reason = slot, slot + delay, reason
end

-- What a new schedule of this id must not inherit.
function schedules.erase_belongings(id)
  redis.call('UNLINK', key('reminders', id), key('schedule_values', id))
  hooks.schedule('erase', { id = id })
end

function schedules.erase(id)
  for _, name in ipairs({ 'schedules', 'definitions', 'schedule_args', 'broken' }) do
    redis.call('HDEL', key(name), id)
  end
  for _, name in ipairs({ 'schedule_ids', 'agenda', 'agenda_soon', 'retired', 'spent' }) do
    redis.call('ZREM', key(name), id)
  end
  redis.call('SREM', key('declared'), id)
  redis.call('DEL', key('audit', id), key('overlapped', id))
  lines.erase(lines.of_schedule(id))
  schedules.erase_belongings(id)
end

-- Ends every change to a schedule: makes its fire events match its state, and stores that.
function schedules.save(s)
  if not schedules.is_active(s) then schedules.withdraw(s, 'slot_run') end
  hooks.schedule('save', s)
  arm_own(s)
  arm_manual(s)
  -- A deleted schedule stays until its run has ended, so that a new one of its id cannot overlap it.
  if s.deleted and s.flying == 0 then return schedules.erase(s.id) end
  if s.kind == 'once' and s.fired and not s.declared then
    local is_wanted = s.own_run or s.manual_run or s.wake_at or s.followup_at or s.remind_at
    if s.flying == 0 and not is_wanted then
      redis.call('ZADD', key('spent'), now, s.id)
    else
      redis.call('ZREM', key('spent'), s.id)
    end
  end
  redis.call('HSET', key('schedules'), s.id, cjson.encode(s))
end

return schedules
