-- The runs that a backfill has made. They wait in their schedule's line, among others asked for by hand.

local headers = require('headers')
local lines = require('lines')

local backfills = {}

backfills.REASON, backfills.STOPPED = 'backfilled by hand', 'its backfill was stopped'

local function load(id)
  local run = id and headers.load(id)
  return run and run.reason == backfills.REASON and run or nil
end

-- Up to `most` of those that have not started, as { id, run }, from the last.
function backfills.waiting(s, most)
  local ids, found = lines.ids(lines.of_schedule(s.id), 0, -1), {}
  for n = #ids, 0, -1 do
    local id = n == 0 and s.manual_run or ids[n]
    local run = load(id)
    if run then found[#found + 1] = { id = id, run = run } end
    if #found == most then break end
  end
  return found
end

function backfills.describe(s)
  local waiting, running = backfills.waiting(s), load(s.current) ~= nil
  if not (waiting[1] or running) then return nil end
  return {
    waiting = #waiting, running = running,
    next_slot = waiting[1] and waiting[#waiting].run.fire_time,
    last_slot = waiting[1] and waiting[1].run.fire_time,
  }
end

-- A backfill that was stopped can be begun again, though its cancelled runs are on record.
function backfills.was_stopped(id)
  return redis.call('ZSCORE', key('ended', 'cancelled'), id)
    and (decode(redis.call('HGET', key('results'), id)) or {}).error == backfills.STOPPED
end

return backfills
