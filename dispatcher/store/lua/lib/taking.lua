-- Takes due runs from one lane into a claim, within the task's limits and the claim's budget.

local headers = require('headers')
local lanes = require('lanes')
local limits = require('limits')

local taking = {}

local MAX_BYTES = 8 * 1024 * 1024 -- of arguments, unless the first run alone has more
local MAX_PARTITIONS = 200 -- looked at in one call
local MAX_UNCLASSIFIED = 200
local RIVAL_PATIENCE = 250

-- A claim gathers ids and headers, and perhaps
--   next_due      when to call again
--   unclassified  { lane, ids } of runs whose partitions the worker is to work out
--   is_heavy      it has used up its bytes
--   aside         the worker is to take no more for now; see suspects.lua
function taking.new_claim(worker, token)
  return {
    token = token, session = worker.session, pool = worker.pool, processes = worker.processes or 0,
    ids = {}, headers = {}, bytes = 0, partitions = 0, foreign_lanes = {},
    must_measure = redis.call('HEXISTS', key('meta'), 'large_args') == 1,
  }
end

function taking.look_again(claim, time)
  time = time and tonumber(time)
  if time and time < (claim.next_due or math.huge) then claim.next_due = time end
end

local function add_budget(run, owner)
  run.budgets = run.budgets or {}
  for _, inherited in ipairs(run.budgets) do
    if inherited == owner then return end
  end
  table.insert(run.budgets, owner)
end

-- Does what a run needs beyond its dispatch key. Returns its header, or nil if it is not to start.
function taking.admit(id, run, rule, partition)
  if rule.budget then add_budget(run, rule.budget) end
  if not require('hooks').call('admit', id, run) then return nil end
  limits.acquire(rule, run, partition)
  if rule.at_most_once then run.at_most_once, run.claimed_once = true, true end
  return require('runs').save(id, run)
end

local function as_many_as_fit(claim, ids)
  for i, id in ipairs(ids) do
    claim.bytes = claim.bytes + redis.call('HSTRLEN', key('args'), id)
    if claim.bytes > MAX_BYTES and (i > 1 or claim.ids[1]) then
      claim.is_heavy = true
      return { unpack(ids, 1, i - 1) }
    end
  end
  return ids
end

local function take_runs(claim, lane, partition, wanted)
  local source = lanes.key(lane.name, partition)
  local ids = redis.call('ZRANGE', source, '-inf', now, 'BYSCORE', 'LIMIT', '0', wanted)
  if claim.must_measure then ids = as_many_as_fit(claim, ids) end
  if #ids == 0 then return end
  redis.call('ZREMRANGEBYRANK', source, '0', #ids - 1)
  if partition then lanes.count_keyed(lane.name, -#ids) end

  local rule, dispatch, token = lane.rule, key('dispatch', ''), claim.token
  local has_rules = limits.apply(rule) or rule.at_most_once or rule.budget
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
        local run = headers.load(id)
        header = run and taking.admit(id, run, rule, rule.keyed and partition or nil)
      end
      if header then
        taken[#taken + 1], taken_headers[#taken + 1] = id, header
      else
        redis.call('DEL', dispatch .. id)
      end
    end
  end
end

-- As `limits.allowance`, less the places that are owed to runs which only other workers can take.
-- A third value says that only those are left.
local function allowance(claim, lane, partition, wanted)
  local rule = lane.rule
  local has_rivals = claim.foreign_lanes[1] and limits.apply(rule)
  local owed = has_rivals and require('rivals').count_ahead(claim.foreign_lanes, lane, partition) or 0
  local allowed, reopens_at = limits.allowance(rule, lane.task, partition, wanted + owed)
  -- Such a run may be cancelled or lose its worker, and then no ending would reopen this lane.
  if allowed > 0 and allowed <= owed then return 0, now + RIVAL_PATIENCE, true end
  return math.max(allowed - owed, 0), reopens_at
end

local function take_from_keyed(claim, lane, wanted)
  local goal, rule = #claim.ids + wanted, lane.rule
  while #claim.ids < goal and not claim.is_heavy and claim.partitions < MAX_PARTITIONS do
    local partition = redis.call('ZRANGE', lanes.key(lane.name), '-inf', now, 'BYSCORE', 'LIMIT', 0, 1)[1]
    if not partition then break end
    claim.partitions = claim.partitions + 1
    local allowed, reopens_at, gives_way =
      allowance(claim, lane, rule.keyed and partition or nil, goal - #claim.ids)
    if allowed > 0 then
      take_runs(claim, lane, partition, allowed)
      lanes.reindex(lane.name, partition)
    elseif rule.keyed then
      limits.hold_back(lane, partition, reopens_at, gives_way)
    else
      return taking.look_again(claim, reopens_at)
    end
  end
  taking.look_again(claim, lanes.reindex(lane.name))
end

local function take_within_limits(claim, lane, wanted)
  if lane.keyed then return take_from_keyed(claim, lane, wanted) end
  if lane.rule.keyed then
    -- Enqueued by someone who did not know the task's concurrency key. The worker reads it out.
    claim.unclassified = claim.unclassified
      or { lane = lane.name, ids = redis.call('ZRANGE', lanes.key(lane.name), '0', MAX_UNCLASSIFIED - 1) }
    return taking.look_again(claim, now)
  end
  local allowed, reopens_at = allowance(claim, lane, nil, wanted)
  if allowed == 0 then return taking.look_again(claim, reopens_at) end
  take_runs(claim, lane, nil, allowed)
  taking.look_again(claim, lanes.reindex(lane.name))
end

-- `lane` has the worker's `rule` for it.
function taking.from(claim, lane, wanted)
  if not lane.rule.process then return take_within_limits(claim, lane, wanted) end
  local before, next_due = #claim.ids, claim.next_due
  if claim.processes > 0 then take_within_limits(claim, lane, math.min(wanted, claim.processes)) end
  claim.processes = claim.processes - (#claim.ids - before)
  -- What is left is for a worker with an idle process, and only those wait for this hint. This
  -- one would call again for nothing.
  if claim.processes == 0 and lanes.count_due(lane) > 0 then
    claim.next_due = next_due
    require('hints').leave(claim.pool .. ':process', 'work')
  end
end

return taking
