-- Finds one page of the runs in one status. It looks at a bounded number, so a page that is
-- filtered can be short and still have a cursor.
-- mode: read
-- request: status, limit, cursor; the filters task, queue, schedule and parent; and for waiting runs
--   places  each { lane } or { line }, to be walked in this order
-- answer: ids, cursor (where to go on from, if there may be more)

local headers = require('headers')
local lanes = require('lanes')
local lines = require('lines')

local MAX_LOOKED_AT = 2000
local found, looked_at = {}, 0

local function matches(run)
  return (not request.task or run.task == request.task)
    and (not request.queue or headers.queue_of(run) == request.queue)
    and (not request.schedule or run.schedule == request.schedule)
    and (not request.parent or run.parent == request.parent)
end

-- Returns true once the page is over.
local function consider(id)
  local run = headers.load(id)
  if run and matches(run) then found[#found + 1] = id end
  looked_at = looked_at + 1
  return #found >= request.limit or looked_at >= MAX_LOOKED_AT
end

-- Walks a sorted set from after the member `after`, or from its score if that member has gone.
local function walk(source, after, reverse)
  local rank = 0
  if after then
    rank = redis.call(reverse and 'ZREVRANK' or 'ZRANK', source, after.id)
    rank = rank and rank + 1 or (reverse
      and redis.call('ZCOUNT', source, '(' .. after.score, '+inf')
      or redis.call('ZCOUNT', source, '-inf', '(' .. after.score))
  end
  while true do
    local ids = redis.call(reverse and 'ZREVRANGE' or 'ZRANGE', source, rank, rank + 99)
    for _, id in ipairs(ids) do
      if consider(id) then return { id = id, score = redis.call('ZSCORE', source, id) } end
    end
    if #ids < 100 then return nil end
    rank = rank + 100
  end
end

local function walk_lane(name, cursor)
  if not lanes.parse(name).keyed then return walk(lanes.key(name), cursor) end
  local first = cursor and redis.call('ZRANK', lanes.key(name), cursor.partition) or 0
  for _, partition in ipairs(redis.call('ZRANGE', lanes.key(name), first, first + MAX_LOOKED_AT)) do
    local stop = walk(lanes.key(name, partition), cursor and cursor.partition == partition and cursor or nil)
    if stop then
      stop.partition = partition
      return stop
    end
  end
end

-- Runs leave a line from its front, so one that has gone is followed by the line's first.
local function walk_line(name, cursor)
  local after = cursor and lines.rank(name, cursor.id) or -1
  for _, id in ipairs(lines.ids(name, after + 1, after + MAX_LOOKED_AT)) do
    if consider(id) then return { id = id } end
  end
end

local function walk_waiting(cursor)
  for _, place in ipairs(request.places) do
    local within = cursor and cursor.lane == place.lane and cursor.line == place.line and cursor or nil
    local stop = (place.lane and walk_lane or walk_line)(place.lane or place.line, within)
    if stop then
      stop.lane, stop.line = place.lane, place.line
      return stop
    end
  end
end

-- There are no more of these than the fleet has room for.
local function walk_running(cursor)
  local ids = {}
  for _, session in ipairs(redis.call('HKEYS', key('workers'))) do
    for _, id in ipairs(redis.call('SMEMBERS', key('held', session))) do
      if not cursor or id > cursor.id then ids[#ids + 1] = id end
    end
  end
  table.sort(ids)
  for _, id in ipairs(ids) do
    if consider(id) then return { id = id } end
  end
end

local cursor
if request.status == 'waiting' then
  cursor = walk_waiting(request.cursor)
elseif request.status == 'running' then
  cursor = walk_running(request.cursor)
else
  cursor = walk(key('ended', request.status), request.cursor, true)
end
return { ids = found, cursor = cursor }
