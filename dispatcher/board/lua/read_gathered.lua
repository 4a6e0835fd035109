-- Reads part of what waits in an agent's half-filled batches and joins.
-- mode: read
-- request: agent, cursor, about (how many are wanted)
-- answer: cursor ("0" at the end)
-- attached: the entries

local page = redis.call('HSCAN', key('board_held', request.agent), request.cursor, 'COUNT', request.about)
for i = 2, #page[2], 2 do attach(page[2][i]) end
return { cursor = page[1] }
