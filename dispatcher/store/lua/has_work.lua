-- Whether anything is due that a worker could take, now or once its limits allow. Paused work is not.
-- mode: read
-- request: pool, queues, abilities, and `fleet` to count what is still to be planned, and what
--   other workers are running; cursor
-- answer: has_work, cursor ("0" once it has looked at every lane)

local headers = require('headers')
local hooks = require('hooks')
local lanes = require('lanes')
local pools = require('pools')

local LANES_LOOKED_AT, RUNS_LOOKED_AT = 500, 1000

local cursor, index = unpack(redis.call('ZSCAN', key('lanes'), request.cursor, 'COUNT', LANES_LOOKED_AT))

local function is_due()
  for i = 1, #index, 2 do
    local lane = lanes.parse(index[i])
    lane.rule = pools.rule_for(request, lane)
    if lane.rule and lanes.count_due(lane) > 0 and not hooks.closed(lane) then return true end
  end
  return false
end

local function is_running()
  local left = RUNS_LOOKED_AT
  for _, session in ipairs(redis.call('HKEYS', key('workers'))) do
    for _, id in ipairs(redis.call('SRANDMEMBER', key('held', session), left)) do
      local run = headers.load(id)
      if run and pools.rule_for(request, run) then return true end
      left = left - 1
    end
  end
  return false
end

local function is_to_be_planned()
  return redis.call('ZCOUNT', key('agenda'), '-inf', now) > 0
end

return {
  has_work = is_due() or (request.fleet and (is_to_be_planned() or is_running())),
  cursor = tostring(cursor),
}
