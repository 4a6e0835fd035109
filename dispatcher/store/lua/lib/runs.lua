-- Writing run records: the header in `runs`, and the arguments, untouched, in `args`.

local headers = require('headers')
local hooks = require('hooks')
local lanes = require('lanes')
local sizes = require('sizes')

local runs = {}

-- The mark is never taken off: it may stand for a field of a later release.
local function encode(run)
  run.hooked = run.hooked or hooks.apply_to(run) or nil
  run.no_admit = run.hooked and not hooks.has_admit(run) or nil
  return cjson.encode(run)
end

local rewritten = {}

function runs.save(id, run)
  local header = encode(run)
  redis.call('HSET', key('runs'), id, header)
  rewritten[id] = true
  return header
end

-- Adds a field that has hooks, but none at `admit`, without parsing the header. Returns that.
function runs.add_text(id, stored, name, value)
  local marks = headers.is_hooked(stored) and '}' or ',"hooked":true,"no_admit":true}'
  local header = string.sub(stored, 1, -2) .. ',"' .. name .. '":' .. cjson.encode(value) .. marks
  redis.call('HSET', key('runs'), id, header)
  rewritten[id] = true
  return header
end

-- The run whose header was read as `stored` earlier in this script. Work on one run of a batch can
-- change or erase another.
function runs.current(id, stored)
  if rewritten[id] then return headers.load(id) end
  return headers.parse(stored)
end

function runs.is_rewritten(id)
  return rewritten[id]
end

function runs.exists(id)
  return redis.call('HEXISTS', key('runs'), id) == 1
end

-- Stores up to 1,000 runs that share a header, without putting them in a lane.
function runs.store(run, ids, arguments)
  hooks.call('store', ids, run)
  local header, stored, payloads, longest = encode(run), {}, {}, ''
  for i, id in ipairs(ids) do
    stored[2 * i - 1], stored[2 * i] = id, header
    payloads[2 * i - 1], payloads[2 * i] = id, arguments[i]
    if #arguments[i] > #longest then longest = arguments[i] end
  end
  sizes.note(longest)
  redis.call('HSET', key('runs'), unpack(stored))
  redis.call('HSET', key('args'), unpack(payloads))
end

-- Puts runs that share a header where they are to wait. That may change it, so it is saved after.
function runs.place(run, ids, due)
  if hooks.call('place', ids, run, due) then lanes.add(run, ids, due) end
end

-- Starts up to 1,000 runs. With `spec.key` there is one id, and the id of the run that already has
-- that key is returned instead, if there is one.
function runs.create(spec, ids, arguments)
  local run = headers.new(spec)
  local _, holder = hooks.call('offer', ids, run, { aliases = spec.aliases, arguments = arguments })
  if holder then return holder end
  runs.place(run, ids, run.due_at or now)
  runs.store(run, ids, arguments)
end

-- As `create`, for a spec that lists its `ids`, and whose arguments are the blobs from `first` on.
function runs.create_from_request(spec)
  local arguments = {}
  for i = 1, #spec.ids do arguments[i] = blob(spec.first + i - 1) end
  return runs.create(spec, spec.ids, arguments)
end

function runs.erase(ids)
  local stored, histories = redis.call('HMGET', key('runs'), unpack(ids)), {}
  for i, id in ipairs(ids) do histories[i], rewritten[id] = key('attempts', id), true end
  redis.call('DEL', unpack(histories))
  for _, name in ipairs({ 'runs', 'args', 'results' }) do
    redis.call('HDEL', key(name), unpack(ids))
  end
  for i, header in ipairs(stored) do
    if header and headers.is_hooked(header) then hooks.call('erase', ids[i], headers.parse(header)) end
  end
end

return runs
