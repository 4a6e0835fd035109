-- Takes due runs for one worker: highest priority first, then longest due.

local headers = require('headers')
local hints = require('hints')
local lanes = require('lanes')
local limits = require('limits')
local pools = require('pools')

local claims = {}

local MAX_PARTITIONS = 200 -- looked at in one call
local MAX_UNCLASSIFIED = 200

local function goes_first(a, b)
  if a.suspect ~= b.suspect then return a.suspect end
  if a.priority ~= b.priority then return a.priority > b.priority end
  return a.rank < b.rank
end

local function due_lanes(worker)
  local due = {}
  for rank, name in ipairs(redis.call('ZRANGE', key('lanes'), '-inf', now, 'BYSCORE')) do
    local lane = lanes.parse(name)
    lane.rank, lane.rule = rank, pools.rule_for(worker, lane)
    if lane.rule then due[#due + 1] = lane end
  end
  table.sort(due, goes_first)
  return due
end

local function look_again(claim, time)
  time = time and tonumber(time)
  if time and time < (claim.next_due or math.huge) then claim.next_due = time end
end

-- Does what a run needs beyond its dispatch key. Returns its header, or nil if it is not to start.
local function admit(id, header, rule, partition)
  local run = headers.parse(header)
  if not require('hooks').call('admit', id, run) then return nil end
  limits.acquire(rule, run, partition)
  if rule.at_most_once then run.at_most_once, run.claimed_once = true, true end
  return require('runs').save(id, run)
end

local function take_runs(claim, lane, partition, wanted)
  local source = lanes.key(lane.name, partition)
  local ids = redis.call('ZRANGE', source, '-inf', now, 'BYSCORE', 'LIMIT', '0', wanted)
  if #ids == 0 then return end
  redis.call('ZREMRANGEBYRANK', source, '0', #ids - 1)
  if partition then lanes.count_keyed(lane.name, -#ids) end

  local rule, dispatch, token = lane.rule, key('dispatch', ''), claim.token
  local has_rules = limits.apply(rule) or rule.at_most_once
  local taken, taken_headers = claim.ids, claim.headers
  for i, header in ipairs(redis.call('HMGET', key('runs'), unpack(ids))) do
    local id = ids[i]
    if not header then
      require('endings').vanished(id)
    elseif not redis.call('SET', dispatch .. id, token, 'NX') then
      require('audit').record('duplicate_refused', { run_id = id, reason = 'its dispatch key is held' })
    else
      if has_rules or headers.is_hooked(header) then
        -- Admitting one run of a schedule can withdraw another of this batch: read it afresh.
        header = redis.call('HGET', key('runs'), id)
        header = header and admit(id, header, rule, rule.keyed and partition or nil)
      end
      if header then
        taken[#taken + 1], taken_headers[#taken + 1] = id, header
      else
        redis.call('DEL', dispatch .. id)
      end
    end
  end
end

local function take_from_keyed(claim, lane, wanted)
  local goal, rule = #claim.ids + wanted, lane.rule
  for _ = 1, MAX_PARTITIONS do
    local partition = redis.call('ZRANGE', lanes.key(lane.name), '-inf', now, 'BYSCORE', 'LIMIT', 0, 1)[1]
    if not partition or #claim.ids >= goal then break end
    local allowed, reopens_at =
      limits.allowance(rule, lane.task, rule.keyed and partition or nil, goal - #claim.ids)
    if allowed > 0 then
      take_runs(claim, lane, partition, allowed)
      lanes.reindex(lane.name, partition)
    elseif rule.keyed then
      limits.hold_back(lane, partition, reopens_at)
    else
      return look_again(claim, reopens_at)
    end
  end
  look_again(claim, lanes.reindex(lane.name))
end

local function take_within_limits(claim, lane, wanted)
  if lane.keyed then return take_from_keyed(claim, lane, wanted) end
  if lane.rule.keyed then
    -- Enqueued by someone who did not know the task's concurrency key. The worker reads it out.
    claim.unclassified = claim.unclassified
      or redis.call('ZRANGE', lanes.key(lane.name), '0', MAX_UNCLASSIFIED - 1)
    return look_again(claim, now)
  end
  local allowed, reopens_at = limits.allowance(lane.rule, lane.task, nil, wanted)
  if allowed == 0 then return look_again(claim, reopens_at) end
  take_runs(claim, lane, nil, allowed)
  look_again(claim, lanes.reindex(lane.name))
end

local function take_from(claim, lane, wanted)
  if not lane.rule.process then return take_within_limits(claim, lane, wanted) end
  local before = #claim.ids
  if claim.processes > 0 then take_within_limits(claim, lane, math.min(wanted, claim.processes)) end
  claim.processes = claim.processes - (#claim.ids - before)
  -- What is left is for a worker with an idle process, and only those wait for this hint.
  if claim.processes == 0 and lanes.count_due(lane) > 0 then
    require('hints').leave(claim.pool .. ':process', 'work')
  end
end

-- Whether its limits would let the head of the lane start now.
local function may_start(claim, lane)
  local partition = lane.keyed and lane.rule.keyed and redis.call('ZRANGE', lanes.key(lane.name), 0, 0)[1]
  local allowed, reopens_at = limits.allowance(lane.rule, lane.task, partition or nil, 1)
  look_again(claim, reopens_at)
  return allowed > 0
end

-- A run that has lost two workers may be what killed them, so it gets a worker to itself. One
-- member of the pool, its volunteer, stops claiming until it is empty. Returns true if this
-- worker is to stop.
local function isolate(claim, lane, worker)
  if redis.call('EXISTS', key('held', worker.session)) == 1 then
    if not may_start(claim, lane) then return false end
    redis.call('HSETNX', key('volunteers'), worker.pool, worker.session)
    return redis.call('HGET', key('volunteers'), worker.pool) == worker.session
  end
  take_from(claim, lane, 1)
  if #claim.ids == 0 then return false end
  redis.call('HDEL', key('volunteers'), worker.pool)
  redis.call('HSET', key('session', worker.session), 'isolating', claim.ids[1])
  hints.to_workers()
  return true
end

-- Returns ids, headers, next_due (when to call again) and unclassified (ids).
function claims.take(worker, token, wanted)
  local claim = { token = token, ids = {}, headers = {}, pool = worker.pool }
  claim.processes = worker.processes or 0
  for _, lane in ipairs(due_lanes(worker)) do
    if lane.suspect then
      if isolate(claim, lane, worker) then
        claim.next_due = nil
        break
      end
    elseif #claim.ids < wanted then
      take_from(claim, lane, wanted - #claim.ids)
    else
      look_again(claim, now)
    end
  end
  if #claim.ids > 0 then redis.call('SADD', key('held', worker.session), unpack(claim.ids)) end
  if not claim.next_due or claim.next_due > now then
    local later = redis.call(
      'ZRANGE', key('lanes'), now + 1, '+inf', 'BYSCORE', 'LIMIT', 0, 1, 'WITHSCORES')
    look_again(claim, later[2])
  end
  return claim
end

return claims
