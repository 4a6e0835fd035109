-- Applies the leader's plans: accounts for slots that will not run, and writes fire events.
-- A plan holds only for the very state that it was made from, which makes a re-send harmless.
-- mode: settle
-- request: holder, term, plans, each with id, state (a blob) and look_at, and then
--   broken     why it cannot be planned; or
--   keep       true to leave the schedule as it is; or
--   position, upcoming, backfill_until, events, replace (cancel the run in flight), and
--   fire       { fire_time, due, place, header }
-- answer: deposed

local audit = require('audit')
local endings = require('endings')
local headers = require('headers')
local lanes = require('lanes')
local leadership = require('leadership')
local runs = require('runs')
local schedules = require('schedules')

if not leadership.is_held_by(request.holder, request.term) then return { deposed = true } end

local function write_fire_event(s, fire)
  local id = s.id .. '@' .. fire.fire_time
  if runs.exists(id) then
    audit.record('duplicate_refused', { run_id = id, fire_time = fire.fire_time,
      reason = 'this slot already has a run' }, s)
    s.position, s.upcoming = fire.fire_time, fire.header.next_slot
    return schedules.ask_leader(s, now)
  end
  local run = schedules.new_run(s, id, 'slot', fire.fire_time, fire.due, fire.header)
  lanes.add(run, { id }, fire.place)
  s.slot_run = id
end

local function apply(s, plan)
  schedules.withdraw(s, 'slot_run')
  for _, event in ipairs(plan.events or {}) do
    if event.event == 'slots_missed' then
      s.missed = { at = now, count = event.count, first = event.first, last = event.last }
    end
    audit.record(event.event, event, s)
  end
  s.position, s.upcoming, s.abandoned = math.max(s.position, plan.position), plan.upcoming, nil
  s.backfill_until = plan.backfill_until
  if plan.fire then write_fire_event(s, plan.fire) end
  schedules.save(s)
  local current = plan.replace and s.current and headers.load(s.current)
  if current and not current.cancel then
    audit.record('run_replaced', { run_id = s.current }, s)
    endings.cancel(s.current, current, 'replaced by a newer slot')
  end
end

for _, plan in ipairs(request.plans) do
  local state = redis.call('HGET', key('schedules'), plan.id)
  if not state then
    schedules.leave_agenda(plan.id)
    schedules.mark_broken(plan.id)
  elseif state == blob(plan.state) then
    if plan.look_at then
      redis.call('ZADD', key('agenda'), plan.look_at, plan.id)
    else
      schedules.leave_agenda(plan.id)
    end
    local s = schedules.load(plan.id)
    if plan.broken or not s then
      schedules.mark_broken(plan.id, s and plan.broken)
    else
      redis.call('HDEL', key('broken'), plan.id)
      if not plan.keep then apply(s, plan) end
    end
  end
end
