-- What a reader must know before it reads.
-- mode: read
-- request: agent, tracked (type names) and perhaps schedule, for a reader with positions
-- answer: now, head, types, positions (in the order of `tracked`), overtaken (the types in which
--   retention has passed the schedule's own position; trim.lua reports an agent's)

local streams = require('board/streams')

local positions, overtaken = {}, {}
for i, type_name in ipairs(request.tracked or {}) do
  local position, is_its_own = require('board/readers').position(request.agent, request.schedule, type_name)
  local trimmed = is_its_own and redis.call('HGET', key('board_trimmed'), type_name)
  if trimmed and streams.is_after(trimmed, position) then overtaken[#overtaken + 1] = type_name end
  positions[i] = position
end
return {
  now = now,
  head = streams.head(),
  types = redis.call('HKEYS', key('board_published')),
  positions = positions,
  overtaken = overtaken,
}
