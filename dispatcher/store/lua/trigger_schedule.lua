-- Adds runs that a person asked for. They ignore pause and max_repeats, and wait their turn.
-- mode: grow
-- request: id, and run_id (a trigger) or slots (a backfill)
-- answer: missing, full (the limit on waiting runs), or ids

local MAX_WAITING = 1000

local s = schedules.load(request.id)
if not s or s.deleted then return { missing = true } end
local adding = request.slots and #request.slots or 1
if redis.call('LLEN', key('manual', s.id)) + adding > MAX_WAITING then
  return { full = MAX_WAITING }
end

local ids = {}
local function add(id, fire_time, extras)
  schedules.new_run(s, id, 'manual', fire_time, now, extras)
  schedules.add_manual(s, id)
  ids[#ids + 1] = id
end

if request.run_id then add(request.run_id, now, { reason = 'triggered by hand' }) end

for _, slot in ipairs(request.slots or {}) do
  local id = s.id .. '@' .. slot
  if runs.exists(id) then
    audit.record('duplicate_refused',
      { run_id = id, fire_time = slot, reason = 'this slot already has a run' }, s)
  elseif slot <= now then
    add(id, slot, { reason = 'backfilled by hand', one_at_a_time = true })
  end
end
schedules.save(s)
return { ids = ids }
