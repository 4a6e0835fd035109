-- Takes due runs from one lane into a claim, within the task's limits and the claim's budget.

local headers = require('headers')
local hooks = require('hooks')
local lanes = require('lanes')
local limits = require('limits')

local taking = {}

local MAX_BYTES = 8 * 1024 * 1024 -- of arguments, unless the first run alone has more
local MAX_PARTITIONS = 200 -- looked at in one call
local RIVAL_PATIENCE = 250

-- A claim gathers ids and headers, and perhaps
--   next_due      when to call again
--   unclassified  { lane, ids, is_all } of runs whose values the worker is to work out
--   index         the key of its pool's reach
--   lanes         the due ones that the worker can take, but for those of suspects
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

local function as_many_as_fit(claim, ids)
  for i, id in ipairs(ids) do
    local before = claim.bytes
    claim.bytes = before + redis.call('HSTRLEN', key('args'), id)
    if claim.bytes > MAX_BYTES and before > 0 then
      claim.is_heavy = true
      return { unpack(ids, 1, i - 1) }
    end
  end
  return ids
end

-- Gives the claim runs that have been taken out of the lane.
local function assign(claim, lane, ids, partitions)
  local rule, dispatch, token = lane.rule, key('dispatch', ''), claim.token
  local has_rules = limits.apply(rule) or rule.at_most_once or rule.budget or rule.expires
  local taken, taken_headers = claim.ids, claim.headers
  for i, header in ipairs(redis.call('HMGET', key('runs'), unpack(ids))) do
    local id = ids[i]
    if not header then
      require('endings').vanished(id)
    elseif not redis.call('SET', dispatch .. id, token, 'NX') then
      require('audit').record('duplicate_refused', { run_id = id, reason = 'its dispatch key is held' })
    else
      if has_rules or headers.is_hooked(header) then
        header = require('admission').admit_stored(id, header, lane, rule.keyed and partitions[id] or nil)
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

-- Takes up to `most` due runs out of a partition. `moves` gathers what that changes in its lane.
local function pop(claim, lane, partition, most, moves)
  local allowed, reopens_at, gives_way = most, nil, nil
  if lane.rule.keyed then allowed, reopens_at, gives_way = allowance(claim, lane, partition, most) end
  if allowed == 0 then return {}, limits.hold_back(lane, partition, reopens_at, gives_way) end
  local source, ids = lanes.key(lane.name, partition), {}
  local head = redis.call('ZRANGE', source, '0', string.format('%d', allowed), 'WITHSCORES')
  for i = 1, math.min(allowed, #head / 2) do
    if tonumber(head[2 * i]) > now then break end
    ids[i] = head[2 * i - 1]
  end
  if claim.must_measure then ids = as_many_as_fit(claim, ids) end
  if ids[1] then redis.call('ZREM', source, unpack(ids)) end
  local due, scores = head[2 * #ids + 2], moves.scores
  if due then
    scores[#scores + 1], scores[#scores + 2] = due, partition
  else
    moves.emptied[#moves.emptied + 1] = partition
  end
  moves.count = moves.count + #ids
  return ids
end

-- One run of each turn at a time, since a worker starts them in the order of its claim.
local function deal(claim, turns)
  local lane, ids, partitions, n = nil, {}, {}, 1
  while turns[1] do
    local left = {}
    for _, turn in ipairs(turns) do
      if lane ~= turn.lane and ids[1] then
        assign(claim, lane, ids, partitions)
        ids = {}
      end
      lane, ids[#ids + 1], left[#left + 1] = turn.lane, turn.ids[n], turn.ids[n + 1] and turn
      partitions[turn.ids[n]] = turn.partition
    end
    turns, n = left, n + 1
  end
  if ids[1] then assign(claim, lane, ids, partitions) end
end

-- Takes up to `share` runs at each of the `turns`, which are { lane, partition } with no partition
-- twice, and up to `wanted` in all. The caller reindexes the lanes.
function taking.from_partitions(claim, turns, wanted, share)
  local moves, served = {}, {}
  for _, turn in ipairs(turns) do
    if wanted == 0 or claim.is_heavy then break end
    local lane = turn.lane
    moves[lane] = moves[lane] or { scores = {}, emptied = {}, count = 0 }
    turn.ids = pop(claim, lane, turn.partition, math.min(share, wanted), moves[lane])
    wanted, served[#served + 1] = wanted - #turn.ids, turn.ids[1] and turn
  end
  for lane, moved in pairs(moves) do
    if moved.scores[1] then redis.call('ZADD', lanes.key(lane.name), unpack(moved.scores)) end
    if moved.emptied[1] then redis.call('ZREM', lanes.key(lane.name), unpack(moved.emptied)) end
    if moved.count > 0 then lanes.count_keyed(lane.name, -moved.count) end
  end
  deal(claim, served)
end

local function take_from_keyed(claim, lane, wanted, due_by)
  local goal = #claim.ids + wanted
  while #claim.ids < goal and not claim.is_heavy and claim.partitions < MAX_PARTITIONS do
    local room = goal - #claim.ids
    local turns = redis.call('ZRANGE', lanes.key(lane.name), '-inf', due_by, 'BYSCORE', 'LIMIT', 0, room)
    if not turns[1] then break end
    for i, partition in ipairs(turns) do turns[i] = { lane = lane, partition = partition } end
    claim.partitions = claim.partitions + #turns
    taking.from_partitions(claim, turns, room, room)
  end
end

local function take_from_plain(claim, lane, wanted, due_by)
  local source = lanes.key(lane.name)
  local ids = redis.call('ZRANGE', source, '-inf', due_by, 'BYSCORE', 'LIMIT', '0', wanted)
  if claim.must_measure then ids = as_many_as_fit(claim, ids) end
  if #ids == 0 then return end
  redis.call('ZREMRANGEBYRANK', source, '0', #ids - 1)
  assign(claim, lane, ids)
end

-- Takes what has been due for longest, and was due by `due_by`.
function taking.longest_due(claim, lane, wanted, due_by)
  if not lane.rule.keyed then
    local reopens_at
    wanted, reopens_at = allowance(claim, lane, nil, wanted)
    if wanted == 0 then return taking.look_again(claim, reopens_at) end
  elseif not lane.keyed then
    return require('classifying').ask(claim, lane)
  end
  local take = lane.keyed and take_from_keyed or take_from_plain
  take(claim, lane, wanted, due_by)
  taking.look_again(claim, lanes.reindex(lane.name))
end

-- `lane` has the worker's `rule` for it.
function taking.from(claim, lane, wanted)
  local take = hooks.taker(lane.rule) or taking.longest_due
  if not lane.rule.process then return take(claim, lane, wanted, now) end
  local before, next_due = #claim.ids, claim.next_due
  if claim.processes > 0 then take(claim, lane, math.min(wanted, claim.processes), now) end
  claim.processes = claim.processes - (#claim.ids - before)
  -- What is left is for a worker with an idle process, and only those wait for this hint. This
  -- one would call again for nothing.
  if claim.processes == 0 and lanes.count_due(lane) > 0 then
    claim.next_due = next_due
    require('hints').leave(claim.pool .. ':process', 'work')
  end
end

return taking
