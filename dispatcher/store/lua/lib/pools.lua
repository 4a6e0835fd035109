-- A pool is the workers that have the same tasks, rules, queues and abilities.

local pools = {}

local function has(list, wanted)
  for _, item in ipairs(list or {}) do
    if item == wanted then return true end
  end
  return false
end

function pools.has_ability(worker, lane)
  return not lane.needs or has(worker.abilities, lane.needs)
end

local rules = {}

function pools.rule(pool, task)
  local name = pool .. task
  if rules[name] == nil then rules[name] = decode(redis.call('HGET', key('pool', pool), task)) or false end
  return rules[name]
end

function pools.is_limited(rule)
  return rule.max_concurrency or rule.rate_count
end

-- The rule by which `worker` ({ pool, queues, abilities }) runs what is in `lane`, if it can.
function pools.rule_for(worker, lane)
  local rule = pools.rule(worker.pool, lane.task)
  if not (rule and pools.has_ability(worker, lane)) then return nil end
  if lane.unfit and rule.signature and string.find(lane.unfit, rule.signature, 1, true) then return nil end
  if worker.queues and not has(worker.queues, lane.queue == '' and rule.queue or lane.queue) then
    return nil
  end
  return rule
end

-- Where a pool's hash has the task's contract. No task's name has a tab.
function pools.contract_field(task)
  return '\t' .. task
end

pools.PROFILE = '\t'

-- Its `pool`, `queues` and `abilities`. A pool of release 0.1 has none.
function pools.profile(pool)
  if request.pool == pool then return request end
  return decode(redis.call('HGET', key('pool', pool), pools.PROFILE))
end

-- A pool's second name in `pools`. reach.lua says what it is for.
function pools.scan_name(pool)
  return pool .. ':scan'
end

function pools.of_scan_name(name)
  return string.sub(name, -#':scan') == ':scan' and string.sub(name, 1, -#':scan' - 1)
end

function pools.all()
  local found = {}
  for _, name in ipairs(redis.call('SMEMBERS', key('pools'))) do
    if not pools.of_scan_name(name) then found[#found + 1] = name end
  end
  return found
end

function pools.erase(pool)
  redis.call('SREM', key('pools'), pool, pools.scan_name(pool))
  redis.call('DEL', key('pool', pool), key('reach', pool), key('wake', pool),
    key('wake', pool .. ':process'), key('wake', pools.scan_name(pool)))
end

local described, live

-- The description of every worker, with its `session` and whether it is `alive`.
function pools.workers()
  if described then return described end
  described, live = {}, {}
  local stored = redis.call('HGETALL', key('workers'))
  for i = 1, #stored, 2 do
    local worker = decode(stored[i + 1])
    if worker and type(worker.pool) == 'string' and worker.started_at then
      worker.session = stored[i]
      worker.alive = tonumber(redis.call('ZSCORE', key('leases'), stored[i]) or 0) > now
      if worker.alive then live[worker.pool] = worker end
      described[#described + 1] = worker
    end
  end
  return described
end

-- The first value of `test(worker, lane)` that is true, for one live worker of each pool.
function pools.find(test, lane)
  pools.workers()
  for _, worker in pairs(live) do
    local found = test(worker, lane)
    if found then return found end
  end
end

-- What the lane needs, if there are live workers and none of them has it.
function pools.unmet_need(lane)
  if lane.needs and not pools.find(pools.has_ability, lane) and next(live) then return lane.needs end
end

return pools
