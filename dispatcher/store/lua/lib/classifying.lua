-- A run that was enqueued by name lacks the value of its task's concurrency key, which only a worker
-- can read out of its arguments. A claim asks for it, and classify.lua brings the answer.

local endings = require('endings')
local headers = require('headers')
local lanes = require('lanes')
local runs = require('runs')

local classifying = {}

classifying.BATCH = 200

-- Returns the ids of the lane's first runs. A claim asks about one lane. `task` is a name by which
-- the worker knows its task: the lane's own may be from a later version.
function classifying.ask(claim, lane, task)
  local ids = redis.call('ZRANGE', lanes.key(lane.name), '0', classifying.BATCH - 1)
  claim.unclassified = claim.unclassified
    or ids[1] and { lane = lane.name, task = task, ids = ids, is_all = #ids < classifying.BATCH }
  claim.next_due = now
  return ids
end

-- Gives a run these `fields`, and the place that follows from them, if it is still in that lane.
function classifying.move(name, partition, id, fields)
  local source = lanes.key(name, partition)
  local place = tonumber(redis.call('ZSCORE', source, id) or '')
  if not place then return end
  redis.call('ZREM', source, id)
  if partition then lanes.count_keyed(name, -1) end
  local run = headers.load(id)
  if not run or run.corrupt then return endings.vanished(id) end
  for field, value in pairs(fields) do run[field] = value end
  runs.place(run, { id }, place)
  runs.save(id, run)
end

return classifying
