-- Brings the runs of a fair or ordered task into their partitions and orders, before any later run
-- can pass them. Whoever enqueues by name does not know the value of the concurrency key.

local aliases = require('aliases')
local classifying = require('classifying')
local headers = require('headers')
local lanes = require('lanes')
local pools = require('pools')

local sorting = {}

function sorting.is_sorted(lane, rule)
  return (lane.keyed or not rule.keyed) and (lane.ordered or not rule.ordered)
end

-- Of any priority and queue, and due or not.
local function lanes_of(task)
  local found = {}
  for _, name in ipairs(aliases.names(task)) do
    local pattern, cursor, page = '*\t' .. string.gsub(name, '[%*%?%[%]\\]', '?') .. '\t*', '0'
    repeat
      cursor, page = unpack(redis.call('ZSCAN', key('lanes'), cursor, 'MATCH', pattern, 'COUNT', 1000))
      for i = 1, #page, 2 do
        local lane = lanes.parse(page[i])
        if lane.task == name then found[#found + 1] = lane end
      end
    until tostring(cursor) == '0'
  end
  return found
end

-- Runs from before the task was ordered. Their partitions are their values.
local function adopt_partitions(lane)
  local left = classifying.BATCH
  while left > 0 do
    local partition = redis.call('ZRANGE', lanes.key(lane.name), 0, 0)[1]
    if not partition then return end
    for _, id in ipairs(redis.call('ZRANGE', lanes.key(lane.name, partition), 0, left - 1)) do
      classifying.move(lane.name, partition, id, { ordered = true, order = partition })
      left = left - 1
    end
    lanes.reindex(lane.name, partition)
  end
end

-- Asks the worker for their values. Returns a time before any of them was enqueued.
local function ask_for_values(claim, lane, task)
  local ids, before = classifying.ask(claim, lane, task), now
  if #ids == classifying.BATCH then return -1 end
  for _, header in ipairs(ids[1] and redis.call('HMGET', key('runs'), unpack(ids)) or {}) do
    if header then before = math.min(before, headers.parse(header).enqueued_at - 1) end
  end
  return before
end

local horizons = {}

-- Takes a step of that work. What was due by the time that it returns may start meanwhile.
function sorting.horizon(claim, task, rule)
  if horizons[task] then return horizons[task] end
  local horizon = now
  for _, lane in ipairs(lanes_of(task)) do
    if not sorting.is_sorted(lane, rule) and pools.has_ability(request, lane) then
      if lane.keyed then adopt_partitions(lane) end
      horizon = math.min(horizon, lane.keyed and -1 or ask_for_values(claim, lane, task))
    end
  end
  horizons[task] = horizon
  return horizon
end

return sorting
