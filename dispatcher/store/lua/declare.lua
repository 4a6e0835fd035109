-- Stores an app's declared schedules, in steps. Each start of a scheduler gets a later stamp than
-- the last, and the steps of any earlier start are refused from then on.
-- mode: settle
-- request, one of:
--   begin   with ids, needs, retire_all, audit_limit, and stamp when restoring an earlier start's
--           schedules
--   put     specs for `definitions.put`, with stamp
--   retire  ids, with stamp
-- answer: superseded; or for begin: taken (ids of run-time schedules), would_retire, older (a
--   process) with what it lacks, or stamp and gone

local audit = require('audit')
local definitions = require('definitions')
local schedules = require('schedules')

local latest = tonumber(redis.call('HGET', key('meta'), 'declaration') or 0)
if request.stamp and request.stamp < latest then return { superseded = true } end

if request.begin then
  local wanted, taken, gone = {}, {}, {}
  for _, id in ipairs(request.ids) do
    wanted[id] = true
    local s = redis.call('SISMEMBER', key('declared'), id) == 0 and schedules.load(id)
    if s and not s.declared and not s.deleted then taken[#taken + 1] = id end
  end
  local stored = redis.call('SMEMBERS', key('declared'))
  for _, id in ipairs(stored) do
    if not wanted[id] then gone[#gone + 1] = id end
  end
  -- A restore takes its ids back: refusing would stop a scheduler that is already running.
  if #taken > 0 and not request.stamp then return { taken = taken } end
  for _, ability in ipairs(not request.stamp and request.needs or {}) do
    local older = require('fleet').lacking(ability)
    if older then return { older = older, lacks = ability } end
  end
  if #gone > 0 and #gone == #stored and not request.retire_all then return { would_retire = gone } end
  local stamp = request.stamp or math.max(now, latest + 1)
  redis.call('HSET', key('meta'), 'declaration', stamp, 'audit_limit', request.audit_limit)
  return { stamp = stamp, gone = gone }
end

for _, spec in ipairs(request.put or {}) do definitions.put(spec, true) end

for _, id in ipairs(request.retire or {}) do
  local s = redis.call('SREM', key('declared'), id) == 1 and schedules.load(id)
  if s then
    definitions.abandon_due_slots(s, 'the schedule was retired')
    s.retired_at = now
    audit.record('schedule_retired', {}, s)
    schedules.save(s)
  end
  redis.call('ZADD', key('retired'), 'NX', now, id)
end
