-- Finds the due runs that a lane's own scores hide: those of a partition that its limit holds back,
-- and those that are parked behind an earlier run.
-- mode: read
-- request: lanes (names)
-- answer: lanes: for each, due and oldest_due, from as many partitions as its share allows

local headers = require('headers')
local lanes = require('lanes')

local PARTITIONS = 1000 -- in all
local PARKED_OF_A_LANE = 20
local PARKED = '(' .. lanes.NEVER

-- Too many are sampled at both ends: the longest due are first, and those held back are last.
local function partitions_of(name, most)
  local index = lanes.key(name)
  if redis.call('ZCARD', index) <= most then return redis.call('ZRANGE', index, 0, -1) end
  local first = math.ceil(most / 10)
  local sample = redis.call('ZRANGE', index, first - most, -1)
  for _, partition in ipairs(redis.call('ZRANGE', index, 0, first - 1)) do sample[#sample + 1] = partition end
  return sample
end

local function note(found, count, since)
  found.due, found.oldest_due = found.due + count, math.min(since, found.oldest_due or since)
end

-- Parked runs are in the order of their ids, so the oldest are first. They stand for the rest.
local function add_parked(found, source, most)
  local ids = redis.call('ZRANGE', source, PARKED, '+inf', 'BYSCORE', 'LIMIT', 0, most)
  for n, id in ipairs(ids) do
    local run = headers.load(id)
    local due = run and (run.due_at or run.enqueued_at)
    if due and due <= now then
      note(found, n == most and redis.call('ZCOUNT', source, PARKED, '+inf') - most + 1 or 1, due)
    end
  end
end

local function add(found, source, most_parked)
  local head = tonumber(redis.call('ZRANGE', source, 0, 0, 'WITHSCORES')[2] or now + 1)
  if head <= now then note(found, redis.call('ZCOUNT', source, '-inf', now), head) end
  if most_parked > 0 then add_parked(found, source, most_parked) end
end

local function survey(name)
  local found = { due = 0 }
  if not lanes.parse(name).keyed then
    add(found, lanes.key(name), PARKED_OF_A_LANE)
    return found
  end
  local most_parked = redis.call('SISMEMBER', key('parked'), name)
  for _, partition in ipairs(partitions_of(name, math.floor(PARTITIONS / #request.lanes))) do
    add(found, lanes.key(name, partition), most_parked)
  end
  return found
end

local found = {}
for n, name in ipairs(request.lanes) do found[n] = survey(name) end
return { lanes = found }
