-- Removes one batch of the artifacts, keys and retired readers that are past their retention.
-- mode: settle
-- request: default ({ age, count }), retired (an age), if_declared (else do nothing)
-- answer: more, declared (whether an app's declarations are stored)

local audit = require('audit')
local readers = require('board/readers')
local streams = require('board/streams')

local BATCH = 250
local YOUNGEST_TRIMMED_BY_COUNT = 60000

local is_declared = redis.call('HEXISTS', key('meta'), 'board_declared') == 1
if request.if_declared and not is_declared then return { more = false, declared = false } end

local budget = BATCH

local function oldest(stream, age, count)
  if count <= 0 or age >= now then return {} end
  return streams.range('XRANGE', stream, '-', string.format('%d', now - age - 1), count)
end

local function report_unread(type_name, entries)
  for agent, position in pairs(readers.positions(type_name)) do
    local count = 0
    while count < #entries and streams.is_after(entries[#entries - count][1], position) do
      count = count + 1
    end
    if count > 0 then
      audit.record('unread_trimmed', {
        level = 'error',
        agent = agent,
        type = type_name,
        count = count,
        first = entries[#entries - count + 1][1],
        last = entries[#entries][1],
        reason = 'retention removed artifacts that it had not read; see app.retain()',
      })
    end
  end
end

local function trim(type_name)
  local stream = key('board', type_name)
  local declared = decode(redis.call('HGET', key('board_retention'), type_name))
  local retention, length = declared or request.default, redis.call('XLEN', stream)
  if length == 0 then
    local last = streams.split(redis.call('HGET', key('board_last'), type_name) or '0-0')
    if not declared and last + retention.age + request.retired <= now then
      for _, name in ipairs({ 'board_published', 'board_last', 'board_trimmed' }) do
        redis.call('HDEL', key(name), type_name)
      end
    end
    return
  end

  local entries, more = oldest(stream, retention.age, budget)
  local surplus = math.min(length - retention.count, budget)
  if surplus > #entries and retention.age > YOUNGEST_TRIMMED_BY_COUNT then
    entries, more = oldest(stream, YOUNGEST_TRIMMED_BY_COUNT, surplus)
  end
  if #entries == 0 then return end
  -- A page that large payloads cut short has used up this call as well.
  budget = more and #entries ~= surplus and 0 or budget - #entries

  local indexed = {}
  for i, entry in ipairs(entries) do indexed[i] = streams.index_entry(entry[2][4], entry[1]) end
  redis.call('ZREM', key('board_correlated', type_name), unpack(indexed))
  if #entries == length then
    redis.call('DEL', stream)
  else
    redis.call('XTRIM', stream, 'MAXLEN', length - #entries)
  end
  redis.call('HSET', key('board_trimmed'), type_name, entries[#entries][1])
  audit.count('artifacts_trimmed', #entries)
  report_unread(type_name, entries)
end

local function forget(reader)
  local agent, type_name = string.match(reader, '^(.-)\t(.*)$')
  redis.call('HDEL', key('board_positions', type_name), agent)
  redis.call('HDEL', key('board_origins', type_name), agent)
  redis.call('HDEL', key('board_first_seen'), reader)
  for _, other in ipairs(redis.call('HKEYS', key('board_first_seen'))) do
    if string.match(other, '^(.-)\t') == agent then return end
  end
  local count = redis.call('HLEN', key('board_held', agent))
  if count > 0 then
    audit.record('waiting_artifact_dropped',
      { level = 'error', agent = agent, count = count, reason = 'the agent is no longer declared' })
  end
  redis.call('UNLINK', key('board_held', agent), key('board_router', agent))
end

local function pop_expired(index, deadline)
  local members = redis.call('ZRANGE', index, '-inf', deadline, 'BYSCORE', 'LIMIT', 0, BATCH)
  if #members > 0 then redis.call('ZREM', index, unpack(members)) end
  return members
end

for _, type_name in ipairs(redis.call('HKEYS', key('board_published'))) do
  if budget > 0 then trim(type_name) end
end
local keys = pop_expired(key('board_keys_expiry'), now)
if #keys > 0 then redis.call('HDEL', key('board_keys'), unpack(keys)) end
for _, reader in ipairs(pop_expired(key('board_retired'), now - request.retired)) do
  forget(reader)
end

return { more = budget == 0 or #keys == BATCH, declared = is_declared }
