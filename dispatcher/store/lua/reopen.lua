-- Reopens the partitions that were held back under a limit which a deploy has since changed.
-- `lane_limits` has, for each keyed lane, the limits that its workers had at the last look.
-- mode: settle
-- answer: more

local lanes = require('lanes')
local pools = require('pools')

local LANES, PARTITIONS = 100, 1000

-- All of them, since in a deploy the older workers go on holding partitions back until they leave.
local function limits_on(lane)
  local seen, found = {}, {}
  for _, worker in ipairs(pools.workers()) do
    local rule = not seen[worker.pool] and pools.rule_for(worker, lane)
    seen[worker.pool] = true
    local text = rule and string.format('%s %s %s/%s',
      tostring(rule.keyed), rule.max_concurrency or '', rule.rate_count or '', rule.rate_window or '')
    if text and not seen[text] then found[#found + 1], seen[text] = text, true end
  end
  table.sort(found)
  return table.concat(found, ',')
end

-- Returns the cursor, and how many partitions it has looked at.
local function reopen(name, cursor)
  local following, page = unpack(redis.call('ZSCAN', lanes.key(name), cursor, 'COUNT', PARTITIONS))
  for i = 1, #page, 2 do
    if tonumber(page[i + 1]) > now then lanes.reopen(name, page[i]) end
  end
  return tostring(following), #page / 2
end

for _, name in ipairs(redis.call('HRANDFIELD', key('lane_limits'), LANES)) do
  if redis.call('HEXISTS', key('keyed_depth'), name) == 0 then
    redis.call('HDEL', key('lane_limits'), name)
  end
end

local looked_at = 0
for _, name in ipairs(redis.call('HRANDFIELD', key('keyed_depth'), LANES)) do
  local limits = limits_on(lanes.parse(name))
  local last = decode(redis.call('HGET', key('lane_limits'), name)) or {}
  local cursor = last.limits ~= limits and '0' or last.cursor
  if cursor then
    local following, count = reopen(name, cursor)
    local state = { limits = limits, cursor = following ~= '0' and following or nil }
    redis.call('HSET', key('lane_limits'), name, cjson.encode(state))
    looked_at = looked_at + count
    if state.cursor or looked_at >= PARTITIONS then return { more = true } end
  end
end
