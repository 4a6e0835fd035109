-- Reading a run's header: a small JSON object, whose fields model/header.py names.

local headers = {}

-- Lets a batch tell the runs that have hooks from the rest without parsing every header. The search
-- leaves out the opening quote, or it would stop to compare at every quote.
function headers.is_hooked(stored)
  return string.find(stored, 'hooked":true', 1, true) ~= nil
end

-- Whether a claim has to parse it: it has hooks at `admit`, or does not look whole.
function headers.needs_admit(stored)
  if string.sub(stored, -1) ~= '}' or not string.find(stored, 'enqueued_at":', 1, true) then return true end
  return headers.is_hooked(stored) and not string.find(stored, 'no_admit":true', 1, true)
end

local function has_place(record)
  return record and type(record.queue) == 'string' and type(record.priority) == 'number'
end

local published = {}

-- What a task declares, as far as any worker had published it when this script first asked.
function headers.defaults(task)
  if not published[task] then
    local declared = decode(redis.call('HGET', key('tasks'), task))
    published[task] = has_place(declared) and declared or { queue = 'default', priority = 0 }
  end
  return published[task]
end

-- The names of the arguments to hide, if any: those that are published, and `others`.
function headers.redacted(task, others)
  local names, seen = {}, {}
  for _, list in ipairs({ headers.defaults(task).redact or {}, others or {} }) do
    for _, name in ipairs(list) do
      if not seen[name] then names[#names + 1], seen[name] = name, true end
    end
  end
  return names[1] and names
end

-- The queue of a run, a lane or a line.
function headers.queue_of(run)
  return run.queue ~= '' and run.queue or headers.defaults(run.task).queue
end

-- A corrupt header yields a stand-in, so that the run can still be ended and reported.
function headers.parse(stored)
  if not stored then return nil end
  local run = decode(stored)
  if has_place(run) and type(run.task) == 'string' and type(run.enqueued_at) == 'number' then
    return run
  end
  return { task = '?', queue = '', priority = 0, enqueued_at = now, corrupt = true }
end

function headers.load(id)
  return headers.parse(redis.call('HGET', key('runs'), id))
end

-- What a spec has that is not itself a field of the header.
local NOT_STORED = {
  at = true, delay = true, key_ttl = true, aliases = true, by_name = true, ids = true, first = true,
}

-- A new run's. `spec` has `task`, perhaps `delay` or `at`, `key_ttl` and `aliases` with a
-- `key`, and any fields.
function headers.new(spec)
  local run, due, declared = {}, spec.at or now + (spec.delay or 0), headers.defaults(spec.task)
  run.expires, run.ordered = declared.expires, declared.ordered
  for name, value in pairs(spec) do
    if not NOT_STORED[name] then run[name] = value end
  end
  run.queue, run.priority = spec.queue or '', spec.priority or declared.priority
  run.enqueued_at, run.due_at = now, due > now and due or nil
  run.key_until = spec.key and now + spec.key_ttl
  return run
end

return headers
