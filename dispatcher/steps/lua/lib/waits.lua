-- A run's one open wait: `wait` in its header, with
--   field, order  those of the entry that it will leave in the record
--   reason        sleep, answer or children
--   since, ends   when it began, and when it is over at the latest
--   suspended     the run has left its worker, and is in its lane, due at `ends`
-- and for an answer its type, correlation_id, and the id that it must come `after`; for
-- children their `count`, and that one has `failed`.

local lanes = require('lanes')
local record = require('steps/record')
local runs = require('runs')

local waits = {}

function waits.index_entry(id, wait)
  return wait.correlation_id .. '\t' .. id
end

function waits.open(id, run, wait)
  run.wait = wait
  redis.call('HINCRBY', key('waits'), wait.reason, 1)
  redis.call('HSETNX', key('wait_sweeps'), '', now .. ' 0')
  if wait.type then redis.call('ZADD', key('awaiting', wait.type), 0, waits.index_entry(id, wait)) end
end

function waits.close(id, run)
  local wait = run.wait
  run.wait = nil
  if wait.type then
    redis.call('ZREM', key('awaiting', wait.type), waits.index_entry(id, wait))
    if redis.call('EXISTS', key('awaiting', wait.type)) == 0 then
      redis.call('HDEL', key('wait_sweeps'), wait.type)
    end
  end
  if redis.call('HINCRBY', key('waits'), wait.reason, -1) <= 0 then
    redis.call('HDEL', key('waits'), wait.reason)
    if redis.call('EXISTS', key('waits')) == 0 then redis.call('DEL', key('wait_sweeps')) end
  end
end

-- Ends the wait, and leaves its outcome for the handler. The caller saves the header.
function waits.resolve(id, run, status, value)
  local wait = run.wait
  redis.call('HSET', record.entries(id), wait.field, cjson.encode({ wait.order, wait.since, now, status }))
  if value then redis.call('HSET', record.values(id), wait.field, value) end
  waits.close(id, run)
end

-- Saves a run whose wait has been resolved from outside. If it was suspended, it is due now.
function waits.wake(id, run, wait)
  local place = wait.suspended and lanes.remove(run, id)
  if place then run.due_at = math.min(place, now) end
  runs.save(id, run)
  if place then lanes.add(run, { id }, run.due_at) end
end

return waits
