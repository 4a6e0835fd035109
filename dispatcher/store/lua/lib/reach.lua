-- A pool's `reach` is its own index of the lanes that concern it, so that its claims, timers and
-- hints cost nothing for the others.
--
-- It scores a lane no later than `lanes` does. Whoever makes a lane due earlier announces it, and a
-- claim corrects what it finds too early. Release 0.1 announces nothing, but it leaves a hint for
-- every name in `pools`. So each pool has a second name there, whose hint has it scan all lanes.

local lane_names = require('lane_names')
local pools = require('pools')

local reach = {}

local PAGE = 1000

-- Returns whether the lane concerns the pool, and whether that can take it. One that it cannot take
-- matters if it shares a limit with others: see rivals.lua.
local function concerns(worker, lane)
  if pools.rule_for(worker, lane) then return true, true end
  local rule = pools.rule(worker.pool, lane.task)
  return rule and pools.is_limited(rule)
end

local announced

local function tell(pool, worker, lanes)
  local has_work = not worker -- a pool of release 0.1
  for name, due in pairs(worker and lanes or {}) do
    local is_concerned, can_take = concerns(worker, lane_names.parse(name))
    if is_concerned then redis.call('ZADD', key('reach', pool), 'LT', due, name) end
    has_work = has_work or can_take
  end
  if has_work then require('hints').leave(pool, 'work') end
end

local function tell_pools()
  local lanes = announced
  announced = nil
  for _, pool in ipairs(lanes and pools.all() or {}) do tell(pool, pools.profile(pool), lanes) end
end

function reach.announce(name, due)
  if not announced then
    announced = {}
    defer(function() tell_pools() end) -- a new one each time, since deferred work can announce too
  end
  announced[name] = math.min(announced[name] or due, due)
end

-- When the first lane is due that has been announced since the pools were last told.
function reach.earliest_announced()
  local earliest
  for _, due in pairs(announced or {}) do earliest = math.min(earliest or due, due) end
  return earliest
end

function reach.ask_for_scan(pool)
  require('hints').leave(pools.scan_name(pool), 'work')
end

-- Takes one step of a scan, if one is asked for or under way. Returns whether it has more to take.
local function scan(worker)
  local state = key('wake', pools.scan_name(worker.pool))
  if redis.call('EXISTS', state) == 0 then return false end
  local from = redis.call('ZSCORE', state, 'cursor')
  redis.call('ZREM', state, from and 'cursor' or 'work')
  local cursor, page = unpack(redis.call('ZSCAN', key('lanes'), from or '0', 'COUNT', PAGE))
  for i = 1, #page, 2 do
    if concerns(worker, lane_names.parse(page[i])) then
      redis.call('ZADD', key('reach', worker.pool), page[i + 1], page[i])
    end
  end
  if tostring(cursor) ~= '0' then redis.call('ZADD', state, cursor, 'cursor') end
  return redis.call('EXISTS', state) == 1
end

-- Brings the pool's index up to date. Returns its key, and whether it may still lack lanes.
function reach.of(worker)
  tell_pools()
  return key('reach', worker.pool), scan(worker)
end

-- Returns those of the index's lanes that are really due, each with its `head`.
function reach.confirm(index, names)
  local due = {}
  for i, head in ipairs(names[1] and redis.call('ZMSCORE', key('lanes'), unpack(names)) or {}) do
    if not head then
      redis.call('ZREM', index, names[i])
    elseif tonumber(head) > now then
      redis.call('ZADD', index, head, names[i])
    else
      due[#due + 1] = lane_names.parse(names[i])
      due[#due].head = tonumber(head)
    end
  end
  return due
end

-- Mends whatever has been changed by hand, and forgets the pools that release 0.1 has ended.
function reach.sweep()
  local pool = pools.of_scan_name(redis.call('SRANDMEMBER', key('pools'), -1)[1] or '')
  if not pool then return end
  if pools.profile(pool) then reach.ask_for_scan(pool) else pools.erase(pool) end
end

return reach
