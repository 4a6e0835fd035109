-- One step of a scan through the declared or the broken schedules.
-- mode: read
-- request: among (declared or broken), cursor, about (how many are wanted)
-- answer: ids, cursor ("0" after the last)

local is_hash = request.among == 'broken'
local step = redis.call(is_hash and 'HSCAN' or 'SSCAN', is_hash and key('broken') or key('declared'),
  request.cursor, 'COUNT', request.about)
local ids = {}
for i = 1, #step[2], is_hash and 2 or 1 do ids[#ids + 1] = step[2][i] end
return { ids = ids, cursor = tostring(step[1]) }
