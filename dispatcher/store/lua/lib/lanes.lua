-- Where runs wait. A lane is a sorted set of run ids by due time, for one priority, queue and task,
-- and the `lanes` index scores each lane by its head. A worker therefore passes over work that it
-- cannot take a lane at a time, never a run at a time.
--
-- A task with a concurrency key has one more level: its lane holds key values, each with a sorted
-- set of its own. A value that is at its limit is scored +inf until a run of it ends.
--
-- An empty queue name stands for "the queue that the task declares", which only workers know.

local DEATHS_BEFORE_ISOLATION = 2

local function wake_one_worker_of_each_pool()
  for _, pool in ipairs(redis.call('SMEMBERS', key('pools'))) do
    redis.call('ZADD', key('wake', pool), '0', 'work')
  end
end

function lanes.hint()
  defer(wake_one_worker_of_each_pool)
end

function lanes.is_suspect(run)
  return (run.deaths or 0) >= DEATHS_BEFORE_ISOLATION
end

function lanes.name(run)
  local traits = (run.limit and 'k' or '') .. (lanes.is_suspect(run) and 's' or '')
  return run.priority .. '\t' .. run.queue .. '\t' .. run.task .. '\t' .. traits
end

function lanes.parse(name)
  local priority, queue, task, traits = string.match(name, '^(.-)\t(.-)\t(.-)\t(.*)$')
  return {
    name = name,
    priority = tonumber(priority) or 0,
    queue = queue or '',
    task = task or '',
    keyed = traits == 'k' or traits == 'ks',
    suspect = traits == 's' or traits == 'ks',
  }
end

function lanes.key(name, limit)
  return key('lane', limit and name .. '\t' .. limit or name)
end

local function copy_head_score(from, to, member)
  local score = redis.call('ZRANGE', from, '0', '0', 'WITHSCORES')[2]
  if score then redis.call('ZADD', to, score, member) else redis.call('ZREM', to, member) end
  return score
end

-- Brings the indexes up to date with the lane's head, and returns when that is due.
function lanes.reindex(name, limit)
  if limit then copy_head_score(lanes.key(name, limit), lanes.key(name), limit) end
  return copy_head_score(lanes.key(name), key('lanes'), name)
end

function lanes.count_keyed(name, change)
  if redis.call('HINCRBY', key('keyed_depth'), name, change) <= 0 then
    redis.call('HDEL', key('keyed_depth'), name)
  end
end

-- Adds runs that share the header `run`.
function lanes.add(run, ids, due)
  local name, score, entries = lanes.name(run), tostring(due), {}
  for i, id in ipairs(ids) do
    entries[2 * i - 1], entries[2 * i] = score, id
  end
  local added = redis.call('ZADD', lanes.key(name, run.limit), unpack(entries))
  if run.limit then
    redis.call('ZADD', lanes.key(name), 'LT', score, run.limit)
    lanes.count_keyed(name, added)
  end
  if redis.call('ZADD', key('lanes'), 'LT', 'CH', score, name) == 1 or run.limit then
    lanes.hint()
  end
end

-- Returns the place that the run had, if it was waiting.
function lanes.remove(run, id)
  local name = lanes.name(run)
  local place = redis.call('ZSCORE', lanes.key(name, run.limit), id)
  if not place then return nil end
  redis.call('ZREM', lanes.key(name, run.limit), id)
  if run.limit then lanes.count_keyed(name, -1) end
  lanes.reindex(name, run.limit)
  return tonumber(place)
end
