-- Reads or writes one of a task's or a schedule's stored values, on behalf of an attempt.
-- mode: settle
-- request: task or schedule, name, id (the run's), and for a write: token, and then
--   value     the blob to store, with ttl if it is to expire; absent to delete
--   compare   true to write only if the value is the blob `expected`, or absent if that is absent
-- answer: fenced, or done (false if the comparison failed or there was nothing to delete)
-- attached: the value, for a read

local aliases = require('aliases')
local headers = require('headers')
local sessions = require('sessions')

-- Each returns the value's hash and field, and the set and member that have its expiry.
local function of_task()
  -- A value stays under whichever name of the task first kept it, so that all versions share it.
  local field
  for _, task in ipairs(aliases.names(request.task)) do
    local under = task .. '\t' .. request.name
    field = field or under
    if redis.call('HEXISTS', key('values'), under) == 1 then
      field = under
      break
    end
  end
  return key('values'), field, key('values_expiry'), field
end

local function of_schedule()
  local member = request.schedule .. '\t' .. request.name
  return key('schedule_values', request.schedule), request.name, key('schedule_values_expiry'), member
end

-- A run that outlives its schedule must not keep its values alive, or reach those of a namesake.
local function is_orphaned()
  local s = require('schedules').load(request.schedule)
  return not s or (s.inherited and ((headers.load(request.id) or {}).enqueued_at or 0) <= s.registered_at)
end

local hash, field, expiry, member = (request.schedule and of_schedule or of_task)()
local is_void = request.schedule and is_orphaned()
local current = not is_void and redis.call('HGET', hash, field)
local deadline = current and redis.call('ZSCORE', expiry, member)
if deadline and tonumber(deadline) <= now then current = false end

if not request.token then return attach(current) end

if not sessions.holds(request.id, request.token) or (headers.load(request.id) or {}).cancel then
  return { fenced = true }
end
if request.compare and current ~= (request.expected and blob(request.expected) or false) then
  return { done = false }
end

if is_void then return { done = request.value ~= nil } end

if request.value then
  redis.call('HSET', hash, field, blob(request.value))
else
  redis.call('HDEL', hash, field)
end
if request.ttl then
  redis.call('ZADD', expiry, now + request.ttl, member)
else
  redis.call('ZREM', expiry, member)
end
return { done = request.value ~= nil or current ~= false }
