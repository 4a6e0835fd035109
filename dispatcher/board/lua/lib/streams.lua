-- The blackboard: a stream for each type, with ids that increase across all of them. The newest id
-- is the board's head, so "the board as of then" is everything up to the head of that moment.
-- An entry's fields are n (its number within the type), correlation_id, about and payload.

local streams = {}

streams.PAGE_BYTES = 4 * 1024 * 1024

function streams.split(id)
  local ms, sequence = string.match(id, '^(%d+)-(%d+)$')
  return tonumber(ms), tonumber(sequence)
end

function streams.is_after(id, other)
  local ms, sequence = streams.split(id)
  local other_ms, other_sequence = streams.split(other)
  return ms > other_ms or (ms == other_ms and sequence > other_sequence)
end

function streams.head()
  return redis.call('HGET', key('meta'), 'board_head') or '0-0'
end

-- Padded, so that the index's lexical order is the board's order.
function streams.index_entry(correlation_id, id)
  return correlation_id .. string.format('\t%013d-%016d', streams.split(id))
end

-- Up to `count` entries, and whether there may be more. They are fetched in steps that suit the
-- payloads seen so far, so that large ones end a page before it is huge.
function streams.range(command, stream, from, to, count)
  local entries, bytes, step = {}, 0, 2
  while #entries < count and bytes < streams.PAGE_BYTES do
    local wanted = math.min(step, count - #entries)
    local fetched = redis.call(command, stream, from, to, 'COUNT', wanted)
    for _, entry in ipairs(fetched) do
      entries[#entries + 1], bytes = entry, bytes + #entry[2][8]
    end
    if #fetched < wanted then return entries, false end
    from = '(' .. fetched[wanted][1]
    step = math.min(100, math.ceil(streams.PAGE_BYTES / 4 / (bytes / #entries + 1)))
  end
  return entries, true
end

return streams
