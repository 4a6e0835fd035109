-- Reads one page of audit events, newest first.
-- mode: read
-- request: schedule, before (a stream id), limit
-- answer: oldest (the last stream id read)
-- attached: the events

local from = request.before and '(' .. request.before or '+'
local entries = redis.call('XREVRANGE', key('audit', request.schedule), from, '-', 'COUNT', request.limit)
for _, entry in ipairs(entries) do attach(entry[2][2]) end
return { oldest = entries[1] and entries[#entries][1] }
