-- Says of past slots what has become of them, and what trigger_schedule.lua would do.
-- mode: read
-- request: id, slots
-- answer: slots, each with run_id, will_run, and if that run is on record its status and started

local backfills = require('backfills')
local headers = require('headers')
local schedules = require('schedules')
local states = require('states')

local s, found = schedules.load(request.id) or {}, {}
for n, slot in ipairs(request.slots) do
  local id = request.id .. '@' .. slot
  local run = headers.load(id)
  found[n] = {
    run_id = id, status = run and states.of(id), started = run and run.iteration ~= nil,
    will_run = not run or id == s.slot_run or backfills.was_stopped(id),
  }
end
return { slots = found }
