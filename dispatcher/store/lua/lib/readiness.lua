-- Counts the due runs that their limits would let start now, if there were workers enough.

local headers = require('headers')
local lanes = require('lanes')
local limits = require('limits')
local pools = require('pools')

local readiness = {}

local PARTITIONS_OF_A_LANE, MOST_UNDER_A_RATE = 200, 10000
local budget = 2000 -- of partitions, in one script

-- The lanes of one task share its limits.
local counted = {}

local function allowed(rule, lane, partition, due)
  if due == 0 or not pools.is_limited(rule) then return due end
  local name = lane.task .. '\t' .. (partition or '')
  local before = counted[name] or 0
  local wanted = math.min(before + due, rule.rate_count and MOST_UNDER_A_RATE or math.huge)
  counted[name] = limits.allowance(rule, lane.task, partition, wanted)
  return counted[name] - before
end

-- Among more partitions than it may look at, the longest due stand for the rest.
local function in_partitions(rule, lane)
  local index, sum = lanes.key(lane.name), 0
  local most = math.max(1, math.min(PARTITIONS_OF_A_LANE, budget))
  local sample = redis.call('ZRANGE', index, '-inf', now, 'BYSCORE', 'LIMIT', 0, most)
  budget = budget - #sample
  for _, partition in ipairs(sample) do
    local due = redis.call('ZCOUNT', lanes.key(lane.name, partition), '-inf', now)
    sum = sum + allowed(rule, lane, rule.keyed and partition or nil, due)
  end
  if #sample < most then return sum end
  local estimate = math.floor(sum * redis.call('ZCOUNT', index, '-inf', now) / most)
  return math.min(estimate, lanes.count_waiting(lane))
end

-- A fleet that has been scaled to nothing has only the published limits.
function readiness.count(lane, due)
  local rule = pools.find(pools.rule_for, lane) or headers.defaults(lane.task).limits or {}
  if lane.keyed then return in_partitions(rule, lane) end
  return rule.keyed and due or allowed(rule, lane, nil, due)
end

return readiness
