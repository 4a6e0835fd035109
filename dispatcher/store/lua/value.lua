-- Reads or writes one of a task's stored values, on behalf of an attempt.
-- mode: settle
-- request: task, aliases, name, and for a write: id, token, and then
--   value     the blob to store, with ttl if it is to expire; absent to delete
--   compare   true to write only if the value is the blob `expected`, or absent if that is absent
-- answer: fenced, or done (false if the comparison failed or there was nothing to delete)
-- attached: the value, for a read

local headers = require('headers')
local sessions = require('sessions')

local field = request.task .. '\t' .. request.name
local current = redis.call('HGET', key('values'), field)
-- A value that was kept under a former name of the task stays there, so both versions share it.
for _, alias in ipairs(not current and request.aliases or {}) do
  current = redis.call('HGET', key('values'), alias .. '\t' .. request.name)
  if current then
    field = alias .. '\t' .. request.name
    break
  end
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
