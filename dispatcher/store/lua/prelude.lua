-- Opens every script.
--   KEYS[1]  the namespace's meta hash, from whose name all other keys are made
--   KEYS[2]  a key that never exists. Cluster refuses a call whose keys are only partly present
--            while their slot moves, so no script can run on half a namespace.
--   ARGV[1]  the request, as JSON
--   ARGV[2…] blobs: users' payloads, which Lua never parses. The request refers to them by number.

local prefix = string.sub(KEYS[1], 1, -#'meta' - 1)
local request = cjson.decode(ARGV[1])
local stored_format, virtual_now = unpack(redis.call('HMGET', KEYS[1], 'format', 'clock'))

if stored_format and tonumber(stored_format) > FORMAT then
  return redis.error_reply('NEWERFORMAT ' .. stored_format)
end

local now = virtual_now and tonumber(virtual_now)
if not now then
  local time = redis.call('TIME')
  now = time[1] * 1000 + math.floor(time[2] / 1000)
end

local function key(name, id)
  if id then return prefix .. name .. ':' .. id end
  return prefix .. name
end

local function blob(number)
  return ARGV[number + 1]
end

-- Returns nil for a record that is missing or corrupt: one bad record must not stop a batch.
local function decode(text)
  if not text then return nil end
  local ok, value = pcall(cjson.decode, text)
  if ok and type(value) == 'table' then return value end
end

-- The reply is the answer as JSON, the audit events as JSON, and then any attached blobs.
local reply = { '', '' }

local function attach(value)
  reply[#reply + 1] = value
end

-- Work that is asked for many times in a batch and done once, at the end.
local deferred, deferred_order = {}, {}

local function defer(action)
  if not deferred[action] then
    deferred[action] = true
    deferred_order[#deferred_order + 1] = action
  end
end

-- Redis has no `require`, so store/scripts.py makes `load_module` of all the modules. A module
-- is run anew in every call that requires it, so one that is seldom needed is required where it is.
local loaded, load_module = {}, nil

local function require(name)
  loaded[name] = loaded[name] or load_module(name)
  return loaded[name]
end

-- `main` returns its answer as a table, or already as JSON.
local function respond(main)
  local receipt = request.receipt and key('receipt', request.receipt)
  local answer = receipt and redis.call('GET', receipt)
  if not answer then
    if WRITES and not stored_format then redis.call('HSET', KEYS[1], 'format', FORMAT) end
    answer = main() or {}
    if type(answer) == 'table' then answer = cjson.encode(answer) end
    for _, action in ipairs(deferred_order) do action() end
    if receipt then redis.call('SET', receipt, answer, 'PX', 120000) end
  end
  reply[1] = answer
  return reply
end
