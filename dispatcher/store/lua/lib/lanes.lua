-- Where runs wait for a worker. A lane is a sorted set of run ids by due time, for one priority,
-- queue and task, and the `lanes` index scores each lane by its head. A worker therefore passes over
-- work that it cannot take a lane at a time, never a run at a time.
--
-- A task with a concurrency key has one more level: its lane holds partitions, one for each value
-- of the key, each with a sorted set of its own. One that is at its limit is scored +inf until a
-- run of it ends. A run's header has its partition as `limit`.


local lanes = {}

-- The due time of a run that only an event can make due: the year 2100.
lanes.NEVER = 4102444800000

local DEATHS_BEFORE_ISOLATION = 2

function lanes.is_suspect(run)
  return (run.deaths or 0) >= DEATHS_BEFORE_ISOLATION
end

function lanes.clear_suspicion(run)
  run.deaths, run.earlier_deaths, run.tried_among, run.stalled = nil, nil, nil, nil
end

function lanes.name(run)
  local traits = (run.limit and 'k' or '') .. (lanes.is_suspect(run) and 's' or '')
  if run.order then traits = traits .. 'o' end
  if run.unfit then traits = traits .. run.unfit end
  if run.needs then traits = traits .. '+' .. run.needs end
  return run.priority .. '\t' .. run.queue .. '\t' .. run.task .. '\t' .. traits
end

lanes.parse = require('lane_names').parse

function lanes.key(name, partition)
  return key('lane', partition and name .. '\t' .. partition or name)
end

local function copy_head_score(from, to, member)
  local score = redis.call('ZRANGE', from, '0', '0', 'WITHSCORES')[2]
  if score then redis.call('ZADD', to, score, member) else redis.call('ZREM', to, member) end
  return score
end

-- Brings the indexes up to date with the lane's head, and returns when that is due.
function lanes.reindex(name, partition)
  if partition then copy_head_score(lanes.key(name, partition), lanes.key(name), partition) end
  return copy_head_score(lanes.key(name), key('lanes'), name)
end

-- The same, where that may have made the lane due earlier.
function lanes.reopen(name, partition)
  local due = lanes.reindex(name, partition)
  if due then require('reach').announce(name, tonumber(due)) end
end

function lanes.count_keyed(name, change)
  if redis.call('HINCRBY', key('keyed_depth'), name, change) <= 0 then
    redis.call('HDEL', key('keyed_depth'), name)
  end
end

function lanes.count_waiting(lane)
  if lane.keyed then return tonumber(redis.call('HGET', key('keyed_depth'), lane.name) or 0) end
  return redis.call('ZCARD', lanes.key(lane.name))
end

-- For a keyed lane, a lower bound that is 0 only if its first partition has nothing due.
function lanes.count_due(lane)
  local due = redis.call('ZCOUNT', lanes.key(lane.name), '-inf', now)
  local first = lane.keyed and due == 0 and redis.call('ZRANGE', lanes.key(lane.name), 0, 0)[1]
  return first and redis.call('ZCOUNT', lanes.key(lane.name, first), '-inf', now) or due
end

-- Adds runs that share the header `run`.
function lanes.add(run, ids, due)
  local name, score, entries = lanes.name(run), string.format('%d', due), {}
  for i, id in ipairs(ids) do
    entries[2 * i - 1], entries[2 * i] = score, id
  end
  local added = redis.call('ZADD', lanes.key(name, run.limit), unpack(entries))
  if run.limit then
    redis.call('ZADD', lanes.key(name), 'LT', score, run.limit)
    lanes.count_keyed(name, added)
  end
  if redis.call('ZADD', key('lanes'), 'LT', 'CH', score, name) == 1 or run.limit then
    require('reach').announce(name, due)
  end
end

-- When the run is due, if it is in its lane.
function lanes.place(run, id)
  return tonumber(redis.call('ZSCORE', lanes.key(lanes.name(run), run.limit), id) or '')
end

-- Returns the place that the run had, if it was in its lane.
function lanes.remove(run, id)
  local name, place = lanes.name(run), lanes.place(run, id)
  if not place then return nil end
  redis.call('ZREM', lanes.key(name, run.limit), id)
  if run.limit then lanes.count_keyed(name, -1) end
  lanes.reindex(name, run.limit)
  return place
end

return lanes
