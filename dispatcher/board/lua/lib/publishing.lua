-- Puts artifacts on the board. streams.lua has the form in which they are stored.

local audit = require('audit')
local streams = require('board/streams')

local publishing = {}

-- The ids of one script share their milliseconds, so all but their last digits are written once.
local sequence, id_stem, index_stem, width

-- Returns an id that is never behind the head, whatever the clock has done, and its index entry.
local function next_id(correlation_id)
  if not sequence then
    local ms
    ms, sequence = streams.split(streams.head())
    if now > ms then ms, sequence = now, -1 end
    id_stem = string.format('%d-', ms)
  end
  sequence = sequence + 1
  local digits = string.format('%d', sequence)
  if #digits ~= width then
    width = #digits
    index_stem = string.sub(streams.index_entry('', id_stem .. digits), 1, -width - 1)
  end
  return id_stem .. digits, correlation_id .. index_stem .. digits
end

local function key_holder(name)
  local deadline = redis.call('ZSCORE', key('board_keys_expiry'), name)
  return deadline and tonumber(deadline) > now and redis.call('HGET', key('board_keys'), name)
end

-- By type, what this script has appended. The indexes are written once for all of it.
local appended = {}

local function write_indexes()
  for type_name, state in pairs(appended) do
    redis.call('HSET', key('board_published'), type_name, state.n)
    local before = redis.call('HGET', key('board_last'), type_name) or '0-0'
    redis.call('HSET', key('board_last'), type_name, state.last)
    local index = state.index
    for first = 1, #index, 2000 do
      redis.call('ZADD', key('board_correlated', type_name),
        unpack(index, first, math.min(first + 1999, #index)))
    end
    require('hooks').each('published', type_name, before, state.last, index)
  end
end

local function append(type_name, correlation_id, about, payload)
  local id, index_entry = next_id(correlation_id)
  local state = appended[type_name]
  if not state then
    local n = tonumber(redis.call('HGET', key('board_published'), type_name) or 0)
    state = { n = n, index = {}, stream = key('board', type_name) }
    appended[type_name] = state
    defer(write_indexes)
  end
  state.n, state.last = state.n + 1, id
  redis.call('XADD', state.stream, id, 'n', string.format('%d', state.n),
    'correlation_id', correlation_id, 'about', about, 'payload', payload)
  local index, size = state.index, #state.index
  index[size + 1], index[size + 2] = '0', index_entry
  return id
end

-- `drafts` has the lists `labels` and `correlation_ids`. From `first` on, the blobs are the about of
-- each and then the payload of each. A label is the type, and for a draft with a key also a tab, the
-- key, a tab and the key's lifetime. `picked`, if given, lists which of them to publish.
-- Returns the ids, and the numbers of the drafts whose keys were already taken.
function publishing.publish(drafts, picked)
  local labels, correlation_ids = drafts.labels, drafts.correlation_ids
  local abouts, payloads = drafts.first - 1, drafts.first - 1 + #labels
  local ids, count, newest, duplicates = {}, 0, nil, {}
  for i = 1, #(picked or labels) do
    local n = picked and picked[i] or i
    local type_name, name, lifetime = labels[n], nil, nil
    if not appended[type_name] and string.find(type_name, '\t', 1, true) then
      name, type_name, lifetime = string.match(type_name, '^(([^\t]*)\t.*)\t(%d+)$')
    end
    local duplicate = name and key_holder(name)
    if duplicate then
      duplicates[#duplicates + 1] = i
    else
      newest = append(type_name, correlation_ids[n], blob(abouts + n), blob(payloads + n))
      count = count + 1
      if name then
        redis.call('HSET', key('board_keys'), name, newest)
        redis.call('ZADD', key('board_keys_expiry'), now + lifetime, name)
      end
    end
    ids[i] = duplicate or newest
  end
  if newest then
    audit.count('artifacts_published', count)
    -- Not deferred: a claim later in this same script must see these.
    redis.call('HSET', key('meta'), 'board_head', newest)
  end
  return ids, duplicates
end

publishing.commit = publishing.publish

return publishing
