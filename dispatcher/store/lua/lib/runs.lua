-- Run records: a small JSON header in `runs`, and the arguments, untouched, in `args`.

-- Most runs need nothing at their end but a stored result. The others carry this mark, so that a
-- batch can tell them apart without parsing every header.
local HOOKED = '"hooked":true'

local function encode(run)
  local has_hooks = run.key or run.schedule or run.holds or run.listeners or run.trackers
    or run.cancel or run.arq
  run.hooked = has_hooks and true or nil
  return cjson.encode(run)
end

function runs.is_hooked(header)
  return string.find(header, HOOKED, 1, true) ~= nil
end

local function has_place(record)
  return record and type(record.queue) == 'string' and type(record.priority) == 'number'
end

-- The queue and priority that a task declares, as far as any worker has published them.
function runs.defaults(task)
  local declared = decode(redis.call('HGET', key('tasks'), task))
  return has_place(declared) and declared or { queue = 'default', priority = 0 }
end

-- The queue of a run or a lane.
function runs.queue_of(run)
  return run.queue ~= '' and run.queue or runs.defaults(run.task).queue
end

-- A corrupt header yields a stand-in, so that the run can still be ended and reported.
function runs.parse(header)
  if not header then return nil end
  local run = decode(header)
  if has_place(run) and type(run.task) == 'string' and type(run.enqueued_at) == 'number' then
    return run
  end
  return { task = '?', queue = '', priority = 0, enqueued_at = now, corrupt = true }
end

function runs.load(id)
  return runs.parse(redis.call('HGET', key('runs'), id))
end

function runs.save(id, run)
  local header = encode(run)
  redis.call('HSET', key('runs'), id, header)
  return header
end

function runs.exists(id)
  return redis.call('HEXISTS', key('runs'), id) == 1
end

function runs.has_ended(id)
  return redis.call('HEXISTS', key('results'), id) == 1
end

runs.ENDINGS = { 'succeeded', 'failed', 'cancelled', 'lost' }

-- Returns the status, and the time of the end if there was one.
function runs.status(id)
  if runs.has_ended(id) then
    for _, status in ipairs(runs.ENDINGS) do
      local ended_at = redis.call('ZSCORE', key('ended', status), id)
      if ended_at then return status, tonumber(ended_at) end
    end
  end
  return redis.call('EXISTS', key('dispatch', id)) == 1 and 'running' or 'waiting'
end

-- `spec` has `task`, and may have queue, priority, delay or at, limit, parent and meta.
function runs.header(spec)
  local due = spec.at or now + (spec.delay or 0)
  return {
    task = spec.task,
    queue = spec.queue or '',
    priority = spec.priority or runs.defaults(spec.task).priority,
    enqueued_at = now,
    due_at = due > now and due or nil,
    limit = spec.limit,
    parent = spec.parent,
    meta = spec.meta,
  }
end

-- Stores up to 1,000 runs that share a header, without putting them in a lane.
function runs.store(run, ids, arguments)
  local header, headers, payloads = encode(run), {}, {}
  for i, id in ipairs(ids) do
    headers[2 * i - 1], headers[2 * i] = id, header
    payloads[2 * i - 1], payloads[2 * i] = id, arguments[i]
  end
  redis.call('HSET', key('runs'), unpack(headers))
  redis.call('HSET', key('args'), unpack(payloads))
end

-- Starts up to 1,000 runs. With `spec.key` and `spec.key_ttl` there is one id, and the id of the
-- run that already has that key is returned instead, if there is one.
function runs.create(spec, ids, arguments)
  local run = runs.header(spec)
  if spec.key then
    run.key, run.key_until = spec.key, now + spec.key_ttl
    local holder = unique.take(run, ids[1])
    if holder then
      audit.count('duplicate_refused')
      return holder
    end
  end
  runs.store(run, ids, arguments)
  lanes.add(run, ids, run.due_at or now)
end

-- As `create`, for a spec that lists its `ids`, and whose arguments are the blobs from `first` on.
function runs.create_from_request(spec)
  local arguments = {}
  for i = 1, #spec.ids do arguments[i] = blob(spec.first + i - 1) end
  return runs.create(spec, spec.ids, arguments)
end

function runs.erase(ids)
  local histories = {}
  for i, id in ipairs(ids) do histories[i] = key('attempts', id) end
  redis.call('DEL', unpack(histories))
  for _, name in ipairs({ 'runs', 'args', 'results' }) do
    redis.call('HDEL', key(name), unpack(ids))
  end
end
