-- Where runs wait for something other than a worker. A line is a list of run ids, named by its key,
-- and the `lines` index says of each whose runs it holds and why they wait. Listing, counting and
-- cancelling read that index, so they need not know who owns a line.
--
-- The index has no counts or ids of its own. Release 0.1 changes lines without knowing of it.

local lines = {}

-- The line of a schedule's runs that were asked for by hand.
function lines.of_schedule(schedule_id)
  return 'manual:' .. schedule_id
end

-- The line that the run is in whenever it waits outside its lane.
local function line_of(run)
  return run.line or (run.schedule and lines.of_schedule(run.schedule))
end

function lines.length(name)
  return redis.call('LLEN', key(name))
end

-- Ends every change to a line by its owner. `about` has task, queue and reason.
function lines.index(name, about)
  if lines.length(name) == 0 then return redis.call('HDEL', key('lines'), name) end
  redis.call('HSET', key('lines'), name, cjson.encode(about))
end

function lines.push(name, id, to_front)
  redis.call(to_front and 'LPUSH' or 'RPUSH', key(name), id)
end

function lines.pop(name)
  return redis.call('LPOP', key(name))
end

function lines.pop_last(name, count)
  if count == 0 then return {} end
  local ids = redis.call('LRANGE', key(name), -count, -1)
  redis.call('LTRIM', key(name), 0, -count - 1)
  return ids
end

function lines.ids(name, first, last)
  return redis.call('LRANGE', key(name), first, last)
end

function lines.rank(name, id)
  return redis.call('LPOS', key(name), id)
end

function lines.erase(name)
  redis.call('DEL', key(name))
  redis.call('HDEL', key('lines'), name)
end

function lines.remove(run, id)
  local name = line_of(run)
  if name and redis.call('LREM', key(name), 1, id) == 1 and lines.length(name) == 0 then
    lines.erase(name)
  end
end

function lines.reason(run)
  local name = line_of(run)
  return name and (decode(redis.call('HGET', key('lines'), name)) or {}).reason
end

-- One step of a scan through the index: the next cursor, and lines as { name, task, queue, reason }.
function lines.scan(cursor, about)
  local following, stored = unpack(redis.call('HSCAN', key('lines'), cursor, 'COUNT', about))
  local found = {}
  for i = 1, #stored, 2 do
    local line = decode(stored[i + 1]) or {}
    line.name, line.task, line.queue = stored[i], line.task or '?', line.queue or ''
    found[#found + 1] = line
  end
  return tostring(following), found
end

-- Forgets some of the lines that release 0.1 has emptied.
function lines.tidy(count)
  for _, name in ipairs(redis.call('HRANDFIELD', key('lines'), count)) do
    if lines.length(name) == 0 then lines.erase(name) end
  end
end

return lines
