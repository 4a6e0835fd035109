-- One run of each value at a time, in the order of enqueueing.
--
-- An order scores its runs by their `turn`. The first may start, and stays the first until it has
-- ended. The others are parked, so a claim finds only runs that are free to start.

local aliases = require('aliases')
local headers = require('headers')
local lanes = require('lanes')
local parking = require('flow/parking')
local runs = require('runs')
local states = require('states')

local ordering = {}

local TURNS_IN_A_MILLISECOND = 1000

-- As text, since it has more digits than Lua's JSON keeps.
local function text(turn)
  return string.format('%.0f', turn)
end

local last_turn

local function save_last_turn()
  redis.call('HSET', key('meta'), 'turn', text(last_turn))
end

local function next_turn()
  last_turn = last_turn or tonumber(redis.call('HGET', key('meta'), 'turn') or 0)
  last_turn = math.max(last_turn + 1, now * TURNS_IN_A_MILLISECOND)
  defer(save_last_turn)
  return text(last_turn)
end

-- It waits in its lane ahead of its time, so it takes its turn only when a worker comes to it.
local function is_fire_event(run)
  return run.schedule or run.watching
end

local names = {}

-- An order that began under another name of the task goes on under that.
local function find_order(run)
  names[run.task], run.order_task = names[run.task] or aliases.names(run.task), nil
  for i = 2, #names[run.task] do
    local task = names[run.task][i]
    if redis.call('EXISTS', key('order', task .. '\t' .. run.order)) == 1 then run.order_task = task end
  end
  return parking.order_of(run)
end

-- A run with an earlier turn has come late. Returns whether it may take the place of the first.
local function displace(id, order)
  local run = headers.load(id)
  if run and not states.has_started(run) and lanes.remove(run, id) then
    parking.park({ id }, run)
    return true
  end
  redis.call('ZADD', order, 0, id)
  return false
end

-- Returns whether the first of these runs, which share a header, is now the first of its order.
local function join(ids, run)
  local order, entries = find_order(run), {}
  local before = parking.first_of(order)
  run.turn = run.turn or text(run.enqueued_at * TURNS_IN_A_MILLISECOND)
  for i, id in ipairs(ids) do entries[2 * i - 1], entries[2 * i] = run.turn, id end
  redis.call('ZADD', order, 'NX', unpack(entries))
  if not before or before == ids[1] then return true end
  return parking.first_of(order) ~= before and displace(before, order)
end

-- Takes each run out of its order, and lets the next of each go.
local function advance(orders, ids)
  local next_orders, next_ids = {}, {}
  for n, order in ipairs(orders) do
    local first = redis.call('ZREM', order, ids[n]) == 1 and parking.first_of(order)
    if first then next_orders[#next_ids + 1], next_ids[#next_ids + 1] = order, first end
  end
  if not next_ids[1] then return end
  local free = {}
  for n, stored in ipairs(redis.call('HMGET', key('runs'), unpack(next_ids))) do
    local run = headers.parse(stored)
    if not (run and run.order) then
      advance({ next_orders[n] }, { next_ids[n] })
    elseif not run.after then
      free[next_ids[n]] = run
    end
  end
  parking.release(free)
end

-- A run's hooks

function ordering.offer(_, run)
  run.turn = next_turn()
end

function ordering.place(ids, run, due)
  if is_fire_event(run) and not run.turn then return true end
  local leads = join(ids, run) and not run.after
  if leads then lanes.add(run, { ids[1] }, due) end
  if ids[2] or not leads then parking.park(leads and { unpack(ids, 2) } or ids, run) end
  return false
end

function ordering.finish(id, run)
  if run.turn then advance({ parking.order_of(run) }, { id }) end
  run.turn = nil
end

function ordering.succeed(ids, ended)
  local orders = {}
  for n, run in ipairs(ended) do orders[n] = parking.order_of(run) end
  advance(orders, ids)
end

-- Release 0.1 knows neither the lane nor the order of a run that it cancels.
function ordering.erase(id, run)
  if not run.turn then return end
  lanes.remove(run, id)
  ordering.finish(id, run)
end

function ordering.admit(id, run)
  if states.has_ended(id) then
    ordering.finish(id, run)
    return false
  end
  if not run.turn then
    run.turn = next_turn()
    join({ id }, run)
    runs.save(id, run)
  end
  -- Only its schedule, or the end of a wait, can make a run due that is not the first.
  if not (is_fire_event(run) or states.has_started(run)) then return true end
  if parking.first_of(parking.order_of(run)) == id then return true end
  parking.park({ id }, run)
  return false
end

function ordering.revive(id, run)
  ordering.erase(id, run)
  if not run.schedule then run.turn = next_turn() end
end

function ordering.outlive(_, run, gone)
  local order = parking.order_of(run)
  if parking.first_of(order) ~= gone then return end
  local other = headers.load(gone)
  if other and other.order and not states.has_ended(gone) then return end
  if other then lanes.remove(other, gone) end
  advance({ order }, { gone })
end

function ordering.blockers(_, spec, found)
  local run = { task = spec.task, order = spec.order }
  local first = parking.first_of(find_order(run))
  if first then found[first] = 'ordered value ' .. spec.order end
end

ordering.describe = parking.describe

return ordering
