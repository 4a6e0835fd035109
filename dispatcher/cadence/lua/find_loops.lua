-- Finds self-paced schedules. Nothing indexes schedules by kind, so it looks in a bounded number of
-- likely places: among the declared ones, the first by id, and the latest audit events.
-- mode: read
-- answer: ids, payers (how many schedules and tasks the ledger has)

local LOOKED_AT = 1000
local found, ids = {}, {}

local function consider(id)
  if found[id] ~= nil then return end
  local state = redis.call('HGET', key('schedules'), id) or ''
  found[id] = string.find(state, '"idle_delays"', 1, true) ~= nil -- only a loop has them
  if found[id] then ids[#ids + 1] = id end
end

local declared = redis.call('SSCAN', key('declared'), 0, 'COUNT', LOOKED_AT)[2]
for _, id in ipairs(declared) do consider(id) end
for _, id in ipairs(redis.call('ZRANGE', key('schedule_ids'), 0, LOOKED_AT - 1)) do consider(id) end
for _, entry in ipairs(redis.call('XREVRANGE', key('audit'), '+', '-', 'COUNT', LOOKED_AT)) do
  local event = string.find(entry[2][2], 'wakeup_scheduled', 1, true) and decode(entry[2][2])
  if event and event.schedule then consider(event.schedule) end
end
return { ids = ids, payers = redis.call('ZCARD', key('ledger')) }
