-- What a reader must know before it reads.
-- mode: read
-- request: agent and tracked (type names), for a reader with positions
-- answer: now, head, types, positions (in the order of `tracked`)

local streams = require('board/streams')

local positions = {}
for i, type_name in ipairs(request.tracked or {}) do
  positions[i] = redis.call('HGET', key('board_positions', type_name), request.agent) or '0-0'
end
return {
  now = now,
  head = streams.head(),
  types = redis.call('HKEYS', key('board_published')),
  positions = positions,
}
