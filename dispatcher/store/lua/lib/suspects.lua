-- Finds the run that kills workers among those that have lost two, which are mostly innocent.
--
-- One worker of the pool, its volunteer, empties itself and runs a group of suspects and nothing
-- else: a trial. Each group is half of the last one that died, so a culprit is alone after about
-- log n trials, and only a run that dies alone is given up. Before each trial the worker takes one
-- turn of other work, so a lone worker alternates.

local headers = require('headers')
local lanes = require('lanes')
local limits = require('limits')
local runs = require('runs')
local taking = require('taking')

local suspects = {}

-- For how long a volunteer takes nothing, to become empty. It doubles each time that is not enough,
-- so that a long run neither holds up other work nor keeps the suspects waiting for ever.
local FIRST_PATIENCE = 10000

local function is_empty(session)
  return redis.call('EXISTS', key('held', session)) == 0
end

local function first_partition(lane)
  return lane.keyed and redis.call('ZRANGE', lanes.key(lane.name), 0, 0)[1] or nil
end

-- The lanes whose limits would let their heads start now.
local function startable(claim, due)
  local found = {}
  for _, lane in ipairs(due) do
    local partition = lane.rule.keyed and first_partition(lane) or nil
    local allowed, reopens_at = limits.allowance(lane.rule, lane.task, partition, 1)
    if allowed > 0 then
      found[#found + 1] = lane
    elseif partition then
      limits.hold_back(lane, partition, reopens_at)
      reopens_at = lanes.reindex(lane.name)
    end
    taking.look_again(claim, reopens_at)
  end
  return found
end

local function group_size(due)
  local count = 0
  for _, lane in ipairs(due) do count = count + lanes.count_waiting(lane) end
  local id = redis.call('ZRANGE', lanes.key(due[1].name, first_partition(due[1])), 0, 0)[1]
  local head = id and headers.load(id) or {}
  return math.max(1, math.ceil(math.min(count, head.tried_among or count) / 2))
end

-- Recovery, also that of release 0.1, gives up a run that dies with two deaths to its name. A death
-- in company proves nothing, so one of them is set aside for as long as the trial lasts.
local function note_company(claim)
  for i, id in ipairs(claim.ids) do
    local run = headers.parse(claim.headers[i])
    run.tried_among = math.min(#claim.ids, math.ceil((run.tried_among or math.huge) / 2))
    run.earlier_deaths, run.deaths = (run.earlier_deaths or 0) + (run.deaths or 1) - 1, 1
    claim.headers[i] = runs.save(id, run)
  end
end

-- Returns false if none of them could be taken.
local function begin_trial(claim, worker, due)
  local size = group_size(due)
  if size > 1 and worker.wanted == 1 and not worker.fills then
    -- This is the claim of one run that waits behind a hint. The next call asks for more.
    taking.look_again(claim, now)
    return true
  end
  size = math.min(size, worker.wanted)
  for _, lane in ipairs(due) do
    if #claim.ids < size and not claim.is_heavy then taking.from(claim, lane, size - #claim.ids) end
  end
  if #claim.ids == 0 then return false end
  if #claim.ids > 1 then note_company(claim) end
  local record = key('session', worker.session)
  redis.call('HSET', key('volunteers'), worker.pool, worker.session)
  redis.call('HSET', record, 'isolating', claim.ids[1])
  redis.call('HDEL', record, 'emptying_until', 'patience')
  claim.aside = true
  return true
end

local function begin_emptying(claim, worker)
  local record = key('session', worker.session)
  local patience = tonumber(redis.call('HGET', record, 'patience') or FIRST_PATIENCE)
  redis.call('HSET', key('volunteers'), worker.pool, worker.session)
  redis.call('HSET', record, 'emptying_until', now + patience, 'patience', 2 * patience)
  claim.aside = true
end

-- Returns the pool's volunteer, if it has one, and whether that is in a trial.
local function volunteer_of(pool)
  local session = redis.call('HGET', key('volunteers'), pool)
  if not session then return nil end
  local isolating, emptying_until =
    unpack(redis.call('HMGET', key('session', session), 'isolating', 'emptying_until'))
  if isolating or tonumber(emptying_until or 0) > now then return session, isolating end
end

-- `due` are the lanes of suspects, and `take_ordinary` fills the claim from the others.
function suspects.take(claim, worker, due, take_ordinary)
  local volunteer, is_in_trial = volunteer_of(worker.pool)
  due = is_in_trial and {} or startable(claim, due)
  if not due[1] then return take_ordinary() end

  if volunteer == worker.session then
    claim.aside = not is_empty(worker.session) or nil
    if not (claim.aside or begin_trial(claim, worker, due)) then take_ordinary() end
    return
  end
  take_ordinary()
  if #claim.ids == 0 and is_empty(worker.session) then
    begin_trial(claim, worker, due)
  elseif not volunteer then
    begin_emptying(claim, worker)
  end
end

return suspects
