-- Reads or writes one of a task's stored values, on behalf of an attempt.
-- mode: settle
-- request: task, name, and for a write: id, token, and then
--   value     the blob to store, with ttl if it is to expire; absent to delete
--   compare   true to write only if the value is the blob `expected`, or absent if that is absent
-- answer: fenced, or done (false if the comparison failed or there was nothing to delete)
-- attached: the value, for a read

local aliases = require('aliases')
local headers = require('headers')
local sessions = require('sessions')

-- A value stays under whichever name of the task first kept it, so that all versions share it.
local field, current
for _, task in ipairs(aliases.names(request.task)) do
  current = redis.call('HGET', key('values'), task .. '\t' .. request.name)
  if current or not field then field = task .. '\t' .. request.name end
  if current then break end
end
local deadline = current and redis.call('ZSCORE', key('values_expiry'), field)
if deadline and tonumber(deadline) <= now then current = false end

if not request.token then return attach(current) end

if not sessions.holds(request.id, request.token) or (headers.load(request.id) or {}).cancel then
  return { fenced = true }
end
if request.compare and current ~= (request.expected and blob(request.expected) or false) then
  return { done = false }
end

if request.value then
  redis.call('HSET', key('values'), field, blob(request.value))
else
  redis.call('HDEL', key('values'), field)
end
if request.ttl then
  redis.call('ZADD', key('values_expiry'), now + request.ttl, field)
else
  redis.call('ZREM', key('values_expiry'), field)
end
return { done = request.value ~= nil or current ~= false }
