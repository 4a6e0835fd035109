-- Adds runs that a person asked for. They ignore pause and max_repeats, and wait their turn.
-- mode: grow
-- request: id, and run_id (a trigger) or consecutive slots and the one `before` them (a backfill)
-- answer: missing, full (the limit on waiting runs), fitting (how many slots one call may add,
--   if these are too many), or ids

local audit = require('audit')
local backfills = require('backfills')
local lines = require('lines')
local runs = require('runs')
local schedules = require('schedules')

local MAX_WAITING = 1000
local MAX_BYTES = 16 * 1024 * 1024 -- each run gets a copy of the arguments

local s = schedules.load(request.id)
if not s or s.deleted then return { missing = true } end
local adding = request.slots and #request.slots or 1
if lines.length(lines.of_schedule(s.id)) + adding > MAX_WAITING then
  return { full = MAX_WAITING }
end
local most = math.max(1, math.floor(MAX_BYTES / redis.call('HSTRLEN', key('schedule_args'), s.id)))
if adding > most then return { fitting = most } end

local ids = {}
local function add(id, fire_time, extras)
  schedules.new_run(s, id, 'manual', fire_time, now, extras)
  schedules.add_manual(s, id)
  ids[#ids + 1] = id
end

if request.run_id then add(s.id .. '@' .. request.run_id, now, { reason = 'triggered by hand' }) end

local before = request.before
for _, slot in ipairs(request.slots or {}) do
  local id = s.id .. '@' .. slot
  if s.grid and slot <= now and slot > s.position then
    -- The slot is due, but its fire event is only a candidate that the policy might yet drop.
    if id == s.slot_run then schedules.withdraw(s, 'slot_run') end
    -- Taking over the oldest such slot accounts for it, so that it is not also called missed.
    if before <= s.position then
      schedules.withdraw(s, 'slot_run')
      s.position, s.upcoming = slot, nil
    end
    schedules.ask_leader(s, now)
  end
  before = slot
  if backfills.was_stopped(id) then
    redis.call('ZREM', key('ended', 'cancelled'), id)
    runs.erase({ id })
  end
  if runs.exists(id) then
    audit.record('duplicate_refused',
      { run_id = id, fire_time = slot, reason = 'this slot already has a run' }, s)
  elseif slot <= now then
    add(id, slot, { reason = backfills.REASON, one_at_a_time = true })
  end
end
schedules.save(s)
return { ids = ids }
