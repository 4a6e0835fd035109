-- Takes due runs from the partitions of a keyed lane, each within its own limit.

local assigning = require('assigning')
local lanes = require('lanes')
local limits = require('limits')

local partitions = {}

local MAX_PARTITIONS = 200 -- looked at in one call

-- Takes up to `most` due runs out of a partition. `moves` gathers what that changes in its lane.
local function pop(claim, lane, partition, most, moves)
  local allowed, reopens_at, gives_way = most, nil, nil
  if lane.rule.keyed then allowed, reopens_at, gives_way = limits.share(claim, lane, partition, most) end
  if allowed == 0 then return {}, limits.hold_back(lane, partition, reopens_at, gives_way) end
  local source, ids = lanes.key(lane.name, partition), {}
  local head = redis.call('ZRANGE', source, '0', string.format('%d', allowed), 'WITHSCORES')
  for i = 1, math.min(allowed, #head / 2) do
    if tonumber(head[2 * i]) > now then break end
    ids[i] = head[2 * i - 1]
  end
  ids = assigning.fitting(claim, ids)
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
  local lane, ids, partition_of, n = nil, {}, {}, 1
  while turns[1] do
    local left = {}
    for _, turn in ipairs(turns) do
      if lane ~= turn.lane and ids[1] then
        assigning.assign(claim, lane, ids, partition_of)
        ids = {}
      end
      lane, ids[#ids + 1], left[#left + 1] = turn.lane, turn.ids[n], turn.ids[n + 1] and turn
      partition_of[turn.ids[n]] = turn.partition
    end
    turns, n = left, n + 1
  end
  if ids[1] then assigning.assign(claim, lane, ids, partition_of) end
end

-- Takes up to `share` runs at each of the `turns`, which are { lane, partition } with no partition
-- twice, and up to `wanted` in all. The caller reindexes the lanes.
function partitions.take(claim, turns, wanted, share)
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

function partitions.take_longest_due(claim, lane, wanted, due_by)
  local goal = #claim.ids + wanted
  while #claim.ids < goal and not claim.is_heavy and claim.partitions < MAX_PARTITIONS do
    local room = goal - #claim.ids
    local turns = redis.call('ZRANGE', lanes.key(lane.name), '-inf', due_by, 'BYSCORE', 'LIMIT', 0, room)
    if not turns[1] then break end
    for i, partition in ipairs(turns) do turns[i] = { lane = lane, partition = partition } end
    claim.partitions = claim.partitions + #turns
    partitions.take(claim, turns, room, room)
  end
end

return partitions
