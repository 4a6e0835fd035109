-- Fleet-wide concurrency and rate limits, for a task or for one of its partitions.
-- The rate limit is a log of recent starts, so no window of any alignment holds too many.

local hints = require('hints')
local lanes = require('lanes')
local pools = require('pools')

local limits = {}

local RIVAL_PATIENCE = 250

-- Runs under a former name of a task count with those under its present one.
local function group(rule, task, partition)
  task = rule.alias_of or task
  return partition and task .. '\t' .. partition or task
end

-- Returns how many of `wanted` may start now, and if none for the rate's sake, when one may.
function limits.allowance(rule, task, partition, wanted)
  local name = group(rule, task, partition)
  if rule.max_concurrency then
    local running = tonumber(redis.call('HGET', key('running'), name) or 0)
    wanted = math.min(wanted, rule.max_concurrency - running)
    if wanted <= 0 then return 0 end
  end
  if rule.rate_count then
    local log = key('starts', name)
    local unused = rule.rate_count - redis.call('LLEN', log)
    if unused >= wanted then return wanted end
    local allowed = math.max(unused, 0)
    for _, started in ipairs(redis.call('LRANGE', log, allowed - unused, wanted - unused - 1)) do
      local frees_at = started + rule.rate_window
      if frees_at > now then return allowed, allowed == 0 and frees_at or nil end
      allowed = allowed + 1
    end
    return allowed
  end
  return wanted
end

-- As `limits.allowance`, less the places that are owed to runs which only other workers can take.
-- A third value says that only those are left.
function limits.share(claim, lane, partition, wanted)
  local rule = lane.rule
  local has_rivals = claim.foreign_lanes[1] and pools.is_limited(rule)
  local owed = has_rivals and require('rivals').count_ahead(claim.foreign_lanes, lane, partition) or 0
  local allowed, reopens_at = limits.allowance(rule, lane.task, partition, wanted + owed)
  -- Such a run may be cancelled or lose its worker, and then no ending would reopen this lane.
  if allowed > 0 and allowed <= owed then return 0, now + RIVAL_PATIENCE, true end
  return math.max(allowed - owed, 0), reopens_at
end

-- Counts a start. Returns what the run `holds` until its attempt is over, if anything.
function limits.acquire(rule, task, partition)
  local name = group(rule, task, partition)
  if rule.max_concurrency then redis.call('HINCRBY', key('running'), name, '1') end
  if rule.rate_count then
    redis.call('RPUSH', key('starts', name), now)
    redis.call('LTRIM', key('starts', name), -rule.rate_count, -1)
    redis.call('ZADD', key('starts_expiry'), now + rule.rate_window, name)
  end
  return rule.max_concurrency and name
end

-- Moves a partition out of the way until `reopens_at`, or else until one of its runs ends.
-- With `whichever_first`, until either.
function limits.hold_back(lane, partition, reopens_at, whichever_first)
  redis.call('ZADD', lanes.key(lane.name), reopens_at or '+inf', partition)
  if not reopens_at or (whichever_first and lane.rule.max_concurrency) then
    redis.call('SADD', key('held_back', group(lane.rule, lane.task, partition)), lane.name)
  end
end

-- Gives up the places that these runs hold.
local function release(runs)
  local counts, partitions = {}, {}
  for _, run in ipairs(runs) do
    local name = run.holds
    counts[name], partitions[name], run.holds = (counts[name] or 0) + 1, run.limit, nil
  end
  for name, count in pairs(counts) do
    if redis.call('HINCRBY', key('running'), name, -count) <= 0 then
      redis.call('HDEL', key('running'), name)
    end
    local held_back = redis.call('SMEMBERS', key('held_back', name))
    for _, lane in ipairs(held_back) do lanes.reopen(lane, partitions[name]) end
    if held_back[1] then redis.call('DEL', key('held_back', name)) end
  end
  hints.to_workers()
end

function limits.succeed(_, runs)
  release(runs)
end

function limits.finish(_, run)
  release({ run })
end

limits.requeue = limits.finish

return limits
