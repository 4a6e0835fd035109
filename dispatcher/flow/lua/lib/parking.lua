-- A run that must wait for another is parked: it stays in its lane, with a due time that never comes.
-- So it is listed, counted and cancelled like any other, and costs a claim nothing.

local headers = require('headers')
local hooks = require('hooks')
local lanes = require('lanes')
local states = require('states')

local parking = {}

local PLACE = lanes.NEVER + 1
local LANES_SAMPLED, RUNS_SAMPLED = 4, 25

-- An order is a sorted set of the unfinished runs of one task and value, whatever their lanes.
function parking.order_of(run)
  return key('order', (run.order_task or run.task) .. '\t' .. run.order)
end

function parking.first_of(order)
  return redis.call('ZRANGE', order, '0', '0')[1]
end

-- The run that this one waits for, if any.
local function ahead_of(id, run)
  local first = run.order and run.turn and parking.first_of(parking.order_of(run))
  return first ~= id and first or run.after
end

function parking.park(ids, run)
  lanes.add(run, ids, PLACE)
  redis.call('SADD', key('parked'), lanes.name(run))
end

-- Gives runs, by id, their due times back if they are in their lanes. The caller knows that they
-- have nothing more to wait for.
function parking.release(runs)
  local groups = {}
  for id, run in pairs(runs) do
    local name = lanes.name(run)
    local source = lanes.key(name, run.limit)
    local group = groups[source] or { name = name, partition = run.limit }
    group[#group + 1], group[#group + 2] = string.format('%d', run.due_at or run.enqueued_at), id
    groups[source] = group
  end
  for source, group in pairs(groups) do
    if redis.call('ZADD', source, 'XX', 'LT', 'CH', unpack(group)) > 0 then
      lanes.reopen(group.name, group.partition)
    end
  end
end

function parking.release_if_free(id, run)
  if not ahead_of(id, run) then parking.release({ [id] = run }) end
end

function parking.describe(id, run, view)
  local ahead = view.status == 'waiting' and not hooks.closed(run) and ahead_of(id, run)
  if ahead then view.wait_reason = 'behind the earlier run ' .. ahead end
end

local function sample(index, first, last)
  local found = {}
  for i = 1, math.min(last - first + 1, RUNS_SAMPLED) do
    local rank = last - first < RUNS_SAMPLED and first + i - 1 or math.random(first, last)
    found[i] = redis.call('ZRANGE', index, rank, rank)[1]
  end
  return found
end

-- Some of the lane's parked runs. They are the last of the lane, or of their partitions.
local function sample_parked(name)
  local index = lanes.key(name)
  local last = redis.call('ZCARD', index) - 1
  if not lanes.parse(name).keyed then
    return sample(index, redis.call('ZCOUNT', index, '-inf', lanes.NEVER), last)
  end
  local ids = sample(index, 0, last)
  for i, partition in ipairs(ids) do ids[i] = redis.call('ZRANGE', lanes.key(name, partition), -1, -1)[1] end
  return ids
end

-- Finds runs that wait for one which has gone without a word: its record is corrupt, or a client of
-- release 0.1 has cancelled it.
function parking.sweep()
  math.randomseed(now % 2 ^ 31)
  for _, name in ipairs(redis.call('SRANDMEMBER', key('parked'), LANES_SAMPLED)) do
    if not redis.call('ZSCORE', key('lanes'), name) then redis.call('SREM', key('parked'), name) end
    for _, id in ipairs(sample_parked(name)) do
      local run = headers.load(id)
      local ahead = run and ahead_of(id, run)
      local other = ahead and headers.load(ahead)
      if ahead and (not other or other.corrupt or states.has_ended(ahead)) then
        hooks.call('outlive', id, run, ahead)
      end
    end
  end
end

return parking
