-- Pauses, resumes, wakes or deletes a schedule.
-- mode: settle
-- request: id, action, and for a wake its reason and perhaps a delay
-- answer: missing, declared (it cannot be deleted), more (ask again to go on deleting),
--   finished (it cannot be woken), full (the limit on reminders), or older (a process that has none)

local audit = require('audit')
local definitions = require('definitions')
local reminders = require('reminders')
local schedules = require('schedules')

local id, action = request.id, request.action
if not redis.call('ZSCORE', key('schedule_ids'), id) then return { missing = true } end

if action == 'delete' then
  if redis.call('SISMEMBER', key('declared'), id) == 1 then return { declared = true } end
  return { more = not definitions.delete(id) }
end

local s = schedules.load(id)
if not s then return { missing = true } end

if action == 'pause' and not s.paused_at then
  definitions.abandon_due_slots(s, 'the schedule was paused')
  s.paused_at = now
  audit.record('schedule_paused', {}, s)
elseif action == 'resume' and s.paused_at then
  definitions.abandon_due_slots(s) -- paused time is not missed time: this only moves the grid on
  s.paused_at = nil
  audit.record('schedule_resumed', {}, s)
elseif action == 'wake' then
  if schedules.is_over(s) then return { finished = true } end
  if request.delay then
    local older = require('fleet').lacking('reminders')
    if older then return { older = older } end
    if not reminders.add(s, now + request.delay, request.reason) then return { full = reminders.MOST } end
    audit.record('reminder_booked', { reason = request.reason, delay_seconds = request.delay / 1000 }, s)
  else
    schedules.add_wake(s, { reason = request.reason })
    audit.record('woken', { reason = request.reason }, s)
  end
end
schedules.save(s)
