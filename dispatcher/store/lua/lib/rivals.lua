-- Keeps priority across workers under one limit. The worker whose run frees a place claims in the
-- same script, so without this it would keep every place from a worker of another queue.

local lanes = require('lanes')
local pools = require('pools')
local sessions = require('sessions')

local rivals = {}

local SHORT_RUN = 2000
local MOST_COUNTED = 1000

-- A full worker whose runs are short is about to have room.
local function has_room_soon(worker)
  local held = key('held', worker.session)
  if redis.call('SCARD', held) < worker.concurrency then return true end
  local _, started_at = sessions.holder(redis.call('SRANDMEMBER', held))
  return started_at and started_at > now - SHORT_RUN
end

local function has_taker(lane)
  for _, worker in ipairs(pools.workers()) do
    if worker.alive and pools.rule_for(worker, lane) and has_room_soon(worker) then return true end
  end
  return false
end

-- How many due runs under the same limit go before the head of `lane`, among `foreign_lanes`, which
-- this worker cannot take. A place is not left idle for a run that no worker is free to take.
function rivals.count_ahead(foreign_lanes, lane, partition)
  local count = 0
  for _, other in ipairs(foreign_lanes) do
    if other.task == lane.task and other.priority >= lane.priority and not other.suspect then
      if other.has_taker == nil then other.has_taker = has_taker(other) end
      local due_by = now
      if other.priority == lane.priority then
        local head = redis.call('ZRANGE', lanes.key(lane.name, partition), 0, 0, 'WITHSCORES')[2]
        due_by = math.min(now, (tonumber(head or '') or now) - 1)
      end
      if other.has_taker then
        count = count + redis.call('ZCOUNT', lanes.key(other.name, partition), '-inf', due_by)
      end
    end
  end
  return math.min(count, MOST_COUNTED)
end

return rivals
