-- The runs that a spent budget holds back. Each stays in its lane, at a later place, so nothing
-- else has to know of it. Its header's `over_budget` has the budget's owner and that place.
--
-- Only the first hundred come back when the budget has room, and a further hundred each minute, or
-- a large backlog would all be claimed and put back whenever a little could be spent. The rest do
-- not wait that long if there is room: each run that is let through calls the next two forward.

local headers = require('headers')
local lanes = require('lanes')
local runs = require('runs')

local holding = {}

holding.BATCH = 100
local MINUTE = 60000

local function first_place(run)
  return math.min(run.due_at or run.enqueued_at, now)
end

function holding.hold(id, run, owner, spent_until)
  local held = key('budget_held', owner)
  redis.call('ZADD', held, first_place(run), id)
  local rank = redis.call('ZRANK', held, id)
  local place = spent_until + math.floor(rank / holding.BATCH) * MINUTE + rank % holding.BATCH
  run.over_budget = { owner = owner, place = place }
  runs.save(id, run)
  lanes.add(run, { id }, place)
end

function holding.forget(id, run)
  if not run.over_budget then return end
  redis.call('ZREM', key('budget_held', run.over_budget.owner), id)
  run.over_budget = nil
end

function holding.call_forward(owner, count)
  local held = key('budget_held', owner)
  local ids = redis.call('ZRANGE', held, 0, count - 1)
  if ids[1] then redis.call('ZREMRANGEBYRANK', held, 0, #ids - 1) end
  for _, id in ipairs(ids) do
    local run = headers.load(id)
    -- A run that something else has moved since is left where it is.
    if run and run.over_budget and lanes.place(run, id) == run.over_budget.place then
      lanes.add(run, { id }, first_place(run))
    end
  end
end

function holding.count(owner)
  return redis.call('ZCARD', key('budget_held', owner))
end

return holding
