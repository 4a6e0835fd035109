-- Looks into the partitions of keyed lanes. A lane's own scores say when each may next be served,
-- which for one that its limit holds back tells nothing of how long its runs have waited.
-- mode: read
-- request: lanes (names)
-- answer: lanes: for each, due (a lower bound if it has more partitions than its share), and
--   oldest_due

local lanes = require('lanes')

local PARTITIONS = 1500 -- in all

-- Too many are sampled at both ends: the longest due are first, and those held back are last.
local function partitions_of(name, most)
  local index = lanes.key(name)
  if redis.call('ZCARD', index) <= most then return redis.call('ZRANGE', index, 0, -1) end
  local first = math.ceil(most / 10)
  local sample = redis.call('ZRANGE', index, first - most, -1)
  for _, partition in ipairs(redis.call('ZRANGE', index, 0, first - 1)) do sample[#sample + 1] = partition end
  return sample
end

-- Runs that wait behind an earlier one of their partition have no time for a score. They are in
-- the order of their ids, so the first stands for all.
local function behind_another(source)
  local id = redis.call('ZRANGE', source, '(' .. lanes.NEVER, '+inf', 'BYSCORE', 'LIMIT', 0, 1)[1]
  local run = id and require('headers').load(id)
  if not run then return nil end
  return run.due_at and run.due_at < lanes.NEVER and run.due_at or run.enqueued_at
end

local function survey(name, most)
  local due, oldest = 0, math.huge
  for _, partition in ipairs(partitions_of(name, most)) do
    local source = lanes.key(name, partition)
    local head = tonumber(redis.call('ZRANGE', source, 0, 0, 'WITHSCORES')[2] or now + 1)
    if head <= now then due = due + redis.call('ZCOUNT', source, '-inf', now) end
    local parked = behind_another(source) or math.huge
    if parked <= now then due = due + redis.call('ZCOUNT', source, '(' .. lanes.NEVER, '+inf') end
    oldest = math.min(oldest, head, parked)
  end
  return { due = due, oldest_due = oldest <= now and oldest or nil }
end

local found = {}
for n, name in ipairs(request.lanes) do found[n] = survey(name, math.floor(PARTITIONS / #request.lanes)) end
return { lanes = found }
