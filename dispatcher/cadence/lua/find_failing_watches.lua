-- mode: read
-- answer: count, and some: { id, failures, error }

local schedules = require('schedules')

local some = {}
for _, id in ipairs(redis.call('ZRANGE', key('failing_watches'), 0, 4)) do
  local look = (schedules.load(id) or {}).look or {}
  if look.failures then some[#some + 1] = { id = id, failures = look.failures, error = look.error } end
end
return { count = some[1] and redis.call('ZCARD', key('failing_watches')) or 0, some = some }
