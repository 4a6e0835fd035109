-- Storing, editing, stopping and restarting schedules.

local audit = require('audit')
local endings = require('endings')
local headers = require('headers')
local hooks = require('hooks')
local lines = require('lines')
local schedules = require('schedules')

local definitions = {}

local ABANDONED_KEPT = 16
local SETTINGS = {
  'digest', 'task', 'kind', 'grid', 'overlap', 'max_repeats', 'period', 'once_at', 'jitter',
  'jitter_seed', 'idle_delays', 'cache_ttl', 'brief', 'watch', 'needs',
}

-- Moves a grid to the present. Slots that were due and had not run are left to the leader to count
-- and report, under the definition that they belonged to.
function definitions.abandon_due_slots(s, reason)
  if not s.grid then return end
  schedules.withdraw(s, 'slot_run')
  local none_due = s.position >= now or (s.upcoming and s.upcoming > now)
  if schedules.is_active(s) and not none_due then
    s.abandoned = s.abandoned or {}
    if #s.abandoned >= ABANDONED_KEPT then
      local oldest = table.remove(s.abandoned, 1)
      audit.record('slots_missed', {
        first = oldest.after + 1, last = oldest.up_to, count = 0, at_least = true,
        reason = oldest.reason,
      }, s)
    end
    table.insert(s.abandoned, {
      after = s.position, up_to = now, origin = s.not_before, reason = reason,
      definition = redis.call('HGET', key('definitions'), s.id) or '',
    })
  end
  s.position, s.upcoming, s.found_stale = math.max(s.position, now), nil, nil
  schedules.ask_leader(s, now)
end

local function set_first_run(s, before)
  if s.grid then
    s.next_at = nil
    schedules.ask_leader(s, now)
  elseif s.kind == 'once' then
    s.next_at = nil
    if not s.fired then schedules.set_next(s, math.max(s.once_at, s.not_before)) end
  elseif s.kind ~= before.kind or not s.last_ended_at then
    schedules.set_next(s, math.max(now, s.not_before))
  elseif s.kind == 'interval' and s.period ~= before.period then
    schedules.set_next(s, math.max(now, s.last_ended_at + s.period))
  end
end

local function create(id)
  local s = { id = id, registered_at = now, iteration = 0, flying = 0, position = now - 1 }
  local deleted = schedules.load(id)
  schedules.erase_belongings(id) -- release 0.1 leaves them behind when it deletes
  if deleted and deleted.flying > 0 then
    s.inherited = deleted.flying
    s.flying, s.current, s.busy_since = deleted.flying, deleted.current, deleted.busy_since
  end
  return s
end

-- `spec` has the SETTINGS, id, after, limit, fields, audit_limit, perhaps rearm, and the blobs
-- `definition` and `args`.
-- Returns 'created', 'edited', 'restored', 'rearmed' or 'unchanged'.
function definitions.put(spec, declared)
  local s, change = schedules.load(spec.id), 'edited'
  if not s or s.deleted then
    s, change = create(spec.id), 'created'
  elseif s.digest == spec.digest then
    change = s.retired_at and 'restored' or 'unchanged'
  end
  if spec.rearm and s.fired then s.fired, change = nil, 'rearmed' end
  s.declared, s.audit_limit, s.limit = declared or nil, spec.audit_limit, spec.limit
  s.fields, s.fields_digest = spec.fields, spec.digest
  redis.call('HSET', key('schedule_args'), s.id, blob(spec.args))

  if change ~= 'unchanged' then
    local before = { kind = s.kind, period = s.period }
    if change ~= 'created' then
      definitions.abandon_due_slots(s, 'the schedule was edited')
      -- Cancelling a future slot puts the position ahead of any run. That slot was the old grid's.
      s.position = math.max(math.min(s.position, s.last_started_at or 0), now)
    end
    schedules.withdraw(s, 'own_run')
    hooks.schedule('edit', s, spec)
    for _, name in ipairs(SETTINGS) do s[name] = spec[name] end
    s.not_before, s.retired_at = s.registered_at + spec.after, nil
    set_first_run(s, before)
    redis.call('ZADD', key('schedule_ids'), 0, s.id)
    redis.call('ZREM', key('retired'), s.id)
    redis.call('ZREM', key('spent'), s.id)
    audit.record('schedule_' .. change, {}, s)
  end
  redis.call('HSET', key('definitions'), s.id, blob(spec.definition))
  if redis.call('HDEL', key('broken'), s.id) == 1 and s.grid then schedules.ask_leader(s, now) end
  if declared then redis.call('SADD', key('declared'), s.id) end
  schedules.save(s)
  return change
end

local function cancel_all(ids)
  for _, id in ipairs(ids) do
    local run = headers.load(id)
    if run then endings.cancel(id, run, 'its schedule was deleted') end
  end
end

local cancels_left = 1000 -- in this call

-- Cancels the runs that people asked for and that have not started, then deletes the schedule.
-- Returns false if there are more of those than this call may cancel, and it must be called again.
function definitions.delete(id)
  local s, line = schedules.load(id), lines.of_schedule(id)
  if not s then
    schedules.erase(id)
    return true
  end
  local is_whole = lines.length(line) <= cancels_left
  local waiting = lines.pop_last(line, cancels_left)
  cancels_left = cancels_left - #waiting
  if is_whole then
    waiting[#waiting + 1] = s.manual_run
    lines.erase(line)
    s.deleted, s.manual_run, s.has_manual = true, nil, nil
    redis.call('ZREM', key('schedule_ids'), id)
    schedules.leave_agenda(id)
    audit.record('schedule_deleted', {}, s)
    schedules.save(s)
  end
  cancel_all(waiting)
  return is_whole
end

return definitions
