-- Takes due runs from one lane into a claim, within the task's limits and the claim's budget.

local assigning = require('assigning')
local hooks = require('hooks')
local lanes = require('lanes')
local pools = require('pools')

local taking = {}

-- A claim gathers ids and headers, and perhaps
--   next_due      when to call again
--   unclassified  { lane, task, ids, is_all } of runs whose values the worker is to work out
--   index         the key of its pool's reach
--   lanes         the due ones that the worker can take, but for those of suspects
--   is_heavy      it has used up its bytes
--   aside         the worker is to take no more for now; see suspects.lua
function taking.new_claim(worker, token)
  return {
    token = token, session = worker.session, pool = worker.pool, processes = worker.processes or 0,
    ids = {}, headers = {}, bytes = 0, partitions = 0, foreign_lanes = {},
    must_measure = redis.call('HEXISTS', key('meta'), 'large_args') == 1,
  }
end

function taking.look_again(claim, time)
  time = time and tonumber(time)
  if time and time < (claim.next_due or math.huge) then claim.next_due = time end
end

local function take_from_plain(claim, lane, wanted, due_by)
  local source = lanes.key(lane.name)
  local ids = redis.call('ZRANGE', source, '-inf', due_by, 'BYSCORE', 'LIMIT', '0', wanted)
  ids = assigning.fitting(claim, ids)
  if #ids == 0 then return end
  redis.call('ZREMRANGEBYRANK', source, '0', #ids - 1)
  assigning.assign(claim, lane, ids)
end

-- Takes what has been due for longest, and was due by `due_by`.
function taking.longest_due(claim, lane, wanted, due_by)
  if lane.rule.keyed then
    if not lane.keyed then return require('classifying').ask(claim, lane, lane.task) end
  elseif pools.is_limited(lane.rule) then
    local reopens_at
    wanted, reopens_at = require('limits').share(claim, lane, nil, wanted)
    if wanted == 0 then return taking.look_again(claim, reopens_at) end
  end
  local take = lane.keyed and require('partitions').take_longest_due or take_from_plain
  take(claim, lane, wanted, due_by)
  taking.look_again(claim, lanes.reindex(lane.name))
end

-- `lane` has the worker's `rule` for it.
function taking.from(claim, lane, wanted)
  local take = hooks.taker(lane.rule) or taking.longest_due
  if not lane.rule.process then return take(claim, lane, wanted, now) end
  local before, next_due = #claim.ids, claim.next_due
  if claim.processes > 0 then take(claim, lane, math.min(wanted, claim.processes), now) end
  claim.processes = claim.processes - (#claim.ids - before)
  -- What is left is for a worker with an idle process, and only those wait for this hint. This
  -- one would call again for nothing.
  if claim.processes == 0 and lanes.count_due(lane) > 0 then
    claim.next_due = next_due
    require('hints').leave(claim.pool .. ':process', 'work')
  end
end

return taking
