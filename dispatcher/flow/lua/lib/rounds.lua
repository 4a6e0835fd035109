-- Gives each partition of a fair task one turn in a round, longest due first.
--
-- A round walks the task's lanes as they are, so enqueues and endings need not know of it, and it
-- costs the same for any number of partitions. It covers what was due at its start, and once more
-- what has come by its end: a newcomer waits for one turn of the others, and cannot prolong it.
--
-- Its hash has the partitions that have had their turn, and under '' its `horizon` and, by lane, the
-- `cursors`. To lose it only begins a new round.

local lanes = require('lanes')

local rounds = {}

local LIFETIME = 24 * 3600 * 1000
local LEAST_PAGE = 32
local budget = 3000 -- of partitions to look at, in one script

-- The cursor's partition has moved, so a stand-in finds where it was.
local function rank_after(index, cursor)
  if not cursor then return 0 end
  local stand_in = cursor.partition .. '\t'
  redis.call('ZADD', index, cursor.score, stand_in)
  local rank = redis.call('ZRANK', index, stand_in)
  redis.call('ZREM', index, stand_in)
  return rank
end

-- Adds the lane's next turns, up to `most` in all. Returns whether it has no more in this round.
local function walk(record, round, lane, due_by, turns, most)
  local index, marks, last = lanes.key(lane.name), {}, nil
  local rank = rank_after(index, round.cursors[lane.name])
  local beyond = redis.call('ZCOUNT', index, '-inf', due_by)
  local size = math.max(most - #turns, LEAST_PAGE)
  while rank < beyond and #turns < most and budget > 0 do
    local page = redis.call('ZRANGE', index, rank, math.min(rank + size, beyond) - 1)
    for i, is_served in ipairs(redis.call('HMGET', record, unpack(page))) do
      if #turns == most then break end
      rank, last = rank + 1, page[i]
      if not is_served then
        turns[#turns + 1] = { lane = lane, partition = last }
        marks[#marks + 1], marks[#marks + 2] = last, ''
      end
    end
    budget, size = budget - #page, math.min(4 * size, 1000)
  end
  if last then round.cursors[lane.name] = { partition = last, score = redis.call('ZSCORE', index, last) } end
  if marks[1] then redis.call('HSET', record, unpack(marks)) end
  return rank >= beyond
end

-- Returns up to `most` turns, each { lane, partition }, of what was due by `horizon`; and whether
-- they are a whole round, which may then be repeated.
function rounds.next_turns(name, group, horizon, most)
  local record, turns, is_over = key('round', name), {}, true
  local stored = decode(redis.call('HGET', record, ''))
  local round = stored or { horizon = now, cursors = {} }
  for _, lane in ipairs(group) do
    is_over = walk(record, round, lane, math.min(round.horizon, horizon), turns, most) and is_over
  end
  if is_over and round.horizon < now and not round.is_extended then
    round.horizon, round.is_extended, is_over = now, true, false
  end
  if is_over then
    redis.call('UNLINK', record)
  else
    redis.call('HSET', record, '', cjson.encode(round))
    redis.call('PEXPIRE', record, LIFETIME)
  end
  budget = budget - LEAST_PAGE
  return turns, is_over and not stored
end

function rounds.may_go_on()
  return budget > 0
end

return rounds
