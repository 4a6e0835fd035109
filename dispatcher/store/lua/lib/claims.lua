-- Takes due runs for one worker: highest priority first, then longest due.

local hooks = require('hooks')
local pools = require('pools')
local reach = require('reach')
local taking = require('taking')

local claims = {}

local MAX_LANES = 500

local function goes_first(a, b)
  if a.priority ~= b.priority then return a.priority > b.priority end
  if a.head ~= b.head then return a.head < b.head end
  return a.name < b.name
end

-- The longest due. If there are more, successive calls also look at successive shares of the rest,
-- so that lanes which are paused or held back cannot hide the others.
local function due_names(claim)
  local names = redis.call('ZRANGE', claim.index, '-inf', now, 'BYSCORE', 'LIMIT', '0', MAX_LANES)
  if #names < MAX_LANES then return names end
  local record, count = key('session', claim.session), redis.call('ZCOUNT', claim.index, '-inf', now)
  local first = redis.call('HINCRBY', record, 'lanes_seen', MAX_LANES)
  local beyond = math.min(first + MAX_LANES, count)
  for _, name in ipairs(redis.call('ZRANGE', claim.index, first, beyond - 1)) do
    names[#names + 1] = name
  end
  if beyond < count then taking.look_again(claim, now) else redis.call('HDEL', record, 'lanes_seen') end
  return names
end

-- Returns the ordinary lanes that the worker can take, and those of suspects.
local function due_lanes(claim, worker)
  local ordinary, suspect = {}, {}
  for _, lane in ipairs(reach.confirm(claim.index, due_names(claim))) do
    lane.rule = pools.rule_for(worker, lane)
    if not hooks.closed(lane) then
      table.insert(not lane.rule and claim.foreign_lanes or lane.suspect and suspect or ordinary, lane)
    end
  end
  table.sort(ordinary, goes_first)
  table.sort(suspect, goes_first)
  return ordinary, suspect
end

local function take_in_order(claim, due, wanted)
  for _, lane in ipairs(due) do
    if #claim.ids >= wanted or claim.is_heavy then return taking.look_again(claim, now) end
    taking.from(claim, lane, wanted - #claim.ids)
  end
end

-- In a full Redis, tasks that add to it go last and one at a time. Some must go, or a backlog of
-- parents could never drain, but not so many that Redis outgrows its host.
local function take_while_full(claim, due, worker)
  local is_growing, growing, others = {}, {}, {}
  for _, task in ipairs(worker.growing) do is_growing[task] = true end
  for _, lane in ipairs(due) do
    table.insert(is_growing[lane.rule.alias_of or lane.task] and growing or others, lane)
  end
  take_in_order(claim, others, worker.wanted)
  if not require('memory').has_headroom() then return end
  for _, lane in ipairs(growing) do
    if #claim.ids == 0 then taking.from(claim, lane, 1) end
  end
end

-- `worker` is the request of exchange.lua. See `taking.new_claim` for what this returns.
function claims.take(worker, token, is_full)
  local claim = taking.new_claim(worker, token)
  local index, is_partial = reach.of(worker)
  claim.index, claim.next_due = index, is_partial and now or nil
  local ordinary, suspect = due_lanes(claim, worker)
  claim.lanes = ordinary
  local function take_ordinary()
    if is_full then return take_while_full(claim, ordinary, worker) end
    take_in_order(claim, ordinary, worker.wanted)
  end

  if suspect[1] then require('suspects').take(claim, worker, suspect, take_ordinary) else take_ordinary() end
  if #claim.ids > 0 then redis.call('SADD', key('held', worker.session), unpack(claim.ids)) end
  if not claim.next_due or claim.next_due > now then
    taking.look_again(claim, reach.earliest_announced())
    local later = redis.call('ZRANGE', index, now + 1, '+inf', 'BYSCORE', 'LIMIT', 0, 1, 'WITHSCORES')
    taking.look_again(claim, later[2])
  end
  return claim
end

-- Those runs of an earlier claim that had better not start any more. They stay claimed until the
-- worker hands them back, since only it knows whether it has heard of them before.
function claims.find_outdated(ids)
  local outdated = {}
  for _, id in ipairs(ids) do
    local run = require('headers').load(id)
    if run and not hooks.call('confirm', id, run) then outdated[#outdated + 1] = id end
  end
  return outdated
end

return claims
