-- Finds one slice of the runs in one status. It looks at a bounded number of runs and bytes, so a
-- slice that is filtered can be short and still have a cursor.
-- mode: read
-- request: status (or `retrying`), limit, cursor; the filters task, queue, schedule, parent, key,
--   since and ending (its `until`); with_errors and with_args, for a reader that filters further;
--   and for waiting runs, places: each { lane } or { line }, to be walked in this order
-- answer: looked_at, cursor (where to go on from, if there may be more), and rows: id, enqueued_at,
--   claimed_once; with_errors also task, at, error and the cursor that follows the row; with_args
--   also redact
-- attached: with_args, each row's arguments

local headers = require('headers')
local lanes = require('lanes')
local lines = require('lines')
local sessions = require('sessions')
local states = require('states')

local MAX_LOOKED_AT = (request.with_errors or request.key) and 300 or 600
local MAX_BYTES = 2 * 1024 * 1024
local STEP = 100

local status, since, ending = request.status, request.since, request.ending
local rows, looked_at, work, bytes, redacted = {}, 0, 0, 0, {}

local function matches(run, at)
  return (not request.task or run.task == request.task)
    and (not request.schedule or run.schedule == request.schedule)
    and (not request.parent or run.parent == request.parent)
    and (not request.key or run.key == request.key)
    and (not request.queue or headers.queue_of(run) == request.queue)
    and at >= (since or at) and at <= (ending or at)
end

local function measured(stored)
  bytes = bytes + #(stored or '')
  return stored
end

local function error_of(id, run)
  if status == 'succeeded' then return nil end
  local report = redis.call('HGET', key('results'), id) or require('retrying').last_report(id, run)
  local text = (decode(measured(report)) or {}).error
  return type(text) == 'string' and text or nil
end

local function add(id, run, at, cursor)
  local row = { id = id, enqueued_at = run.enqueued_at, claimed_once = run.claimed_once }
  if request.with_errors then
    row.task, row.at, row.error, row.cursor = run.task, at, error_of(id, run), cursor
  end
  if request.with_args then
    if redacted[run.task] == nil then redacted[run.task] = headers.redacted(run.task) or false end
    row.redact = run.redact and headers.redacted(run.task, run.redact) or redacted[run.task] or nil
    attach(measured(redis.call('HGET', key('args'), id)))
  end
  rows[#rows + 1] = row
end

-- Counts one more piece of work.
local function is_over()
  work = work + 1
  return #rows >= request.limit or work >= MAX_LOOKED_AT or bytes >= MAX_BYTES
end

local function due_time(run)
  return run.due_at and run.due_at < lanes.NEVER and run.due_at or run.enqueued_at
end

-- `at` is the run's time, if its place tells. Returns the cursor once the slice is over.
local function consider(cursor, at)
  local id = cursor.id
  local run = headers.parse(measured(redis.call('HGET', key('runs'), id)))
  local is_stale = status == 'retrying' and states.has_ended(id)
  at = run and (at and at < lanes.NEVER and at or due_time(run))
  if run and not is_stale and matches(run, at) then add(id, run, at, cursor) end
  looked_at = looked_at + 1
  return is_over() and cursor or nil
end

local function count_ahead(source, score, reverse, or_at)
  score = (or_at and '' or '(') .. string.format('%.17g', score)
  return redis.call('ZCOUNT', source, reverse and score or '-inf', reverse and '+inf' or score)
end

-- The rank after the member `after`, or after where it stood if it has gone or moved.
local function rank_after(source, after, reverse)
  local score = tonumber(after.score)
  if tonumber(redis.call('ZSCORE', source, after.id) or '') == score then
    return redis.call(reverse and 'ZREVRANK' or 'ZRANK', source, after.id) + 1
  end
  local first, last = count_ahead(source, score, reverse), count_ahead(source, score, reverse, true) - 1
  while first <= last do
    local middle = math.floor((first + last) / 2)
    local other = redis.call(reverse and 'ZREVRANGE' or 'ZRANGE', source, middle, middle)[1]
    if (other < after.id) ~= reverse then first = middle + 1 else last = middle - 1 end
  end
  return first
end

-- The stretches of ranks that lie within the times. The runs at the end of a lane that wait for an
-- event have no time for a score, so each of those has to be looked at.
local function stretches(source, reverse)
  local from, to, size = since, ending, redis.call('ZCARD', source)
  if not (from or to) then return { { 0, size - 1 } } end
  if reverse then from, to = ending, since end
  local timed = reverse and size or count_ahead(source, lanes.NEVER, false)
  local beyond = math.min(timed, to and count_ahead(source, to, reverse, true) or size)
  return { { from and count_ahead(source, from, reverse) or 0, beyond - 1 }, { timed, size - 1 } }
end

local function walk(source, after, reverse, lane, partition)
  local first = after and rank_after(source, after, reverse) or 0
  for _, stretch in ipairs(stretches(source, reverse)) do
    for rank = math.max(first, stretch[1]), stretch[2], STEP do
      local found = redis.call(reverse and 'ZREVRANGE' or 'ZRANGE', source,
        rank, math.min(rank + STEP - 1, stretch[2]), 'WITHSCORES')
      for i = 1, #found, 2 do
        local cursor = { id = found[i], score = tostring(found[i + 1]), lane = lane, partition = partition }
        if consider(cursor, tonumber(cursor.score)) then return cursor end
      end
    end
  end
end

local function walk_lane(name, cursor)
  if not lanes.parse(name).keyed then return walk(lanes.key(name), cursor, false, name) end
  local first = cursor and redis.call('ZRANK', lanes.key(name), cursor.partition) or 0
  for n, partition in ipairs(redis.call('ZRANGE', lanes.key(name), first, first + MAX_LOOKED_AT)) do
    if n > 1 and is_over() then return { id = '', score = '0', lane = name, partition = partition } end
    local after = cursor and cursor.partition == partition and cursor or nil
    local stop = walk(lanes.key(name, partition), after, false, name, partition)
    if stop then return stop end
  end
end

-- Runs leave a line from its front, so one that has gone is followed by the line's first.
local function walk_line(name, cursor)
  local after = cursor and lines.rank(name, cursor.id) or -1
  for _, id in ipairs(lines.ids(name, after + 1, after + MAX_LOOKED_AT)) do
    local stop = consider({ id = id, line = name })
    if stop then return stop end
  end
end

local function walk_waiting(cursor)
  for _, place in ipairs(request.places) do
    local within = cursor and cursor.lane == place.lane and cursor.line == place.line and cursor or nil
    local stop = (place.lane and walk_lane or walk_line)(place.lane or place.line, within)
    if stop then return stop end
  end
end

local function started_at(id)
  return (select(2, sessions.holder(id)))
end

-- Session by session, so that a call sorts no more ids than a few workers hold.
local function walk_running(cursor)
  local names = redis.call('HKEYS', key('workers'))
  table.sort(names)
  for _, session in ipairs(names) do
    if not cursor or session >= cursor.session then
      local ids, after = redis.call('SMEMBERS', key('held', session)), cursor and session == cursor.session
      table.sort(ids)
      for _, id in ipairs(ids) do
        local is_ahead = not after or id > cursor.id
        local stop = is_ahead and consider({ id = id, session = session }, started_at(id))
        if stop then return stop end
      end
    end
  end
end

local function walk_key(cursor)
  local ids = require('run_keys').find(request.key, request.task, cursor and cursor.id, MAX_LOOKED_AT)
  for _, id in ipairs(ids) do
    local actual, at = states.of(id)
    if status == 'retrying' then
      at = tonumber(redis.call('ZSCORE', key('retrying'), id) or '')
      actual = at and 'retrying'
    end
    if actual == status then
      if consider({ id = id }, at or started_at(id)) then return { id = id } end
    elseif is_over() then
      return { id = id }
    end
  end
end

local cursor
if request.key then
  cursor = walk_key(request.cursor)
elseif status == 'waiting' then
  cursor = walk_waiting(request.cursor)
elseif status == 'running' then
  cursor = walk_running(request.cursor)
else
  cursor = walk(status == 'retrying' and key('retrying') or key('ended', status), request.cursor, true)
end
return { rows = rows, cursor = cursor, looked_at = looked_at }
