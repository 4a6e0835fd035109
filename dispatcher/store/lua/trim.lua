-- Removes one batch of each kind of record that is past its retention, and makes room in a
-- Redis that is nearly full.
-- mode: settle
-- request: succeeded and failed, each { age, count }; retired (an age); resend_for
-- answer: more

local definitions = require('definitions')
local lines = require('lines')
local memory = require('memory')
local runs = require('runs')
local states = require('states')

local BATCH = 1000
local SCHEDULE_BATCH = 100
-- A re-sent write is recognised by its record, so no record goes while it could be re-sent.
local YOUNGEST_TRIMMED_BY_COUNT = 60000

local more = false

local function pop_oldest(index, count, batch)
  if count <= 0 then return {} end
  more = more or count > batch
  local members = redis.call('ZRANGE', index, 0, math.min(count, batch) - 1)
  redis.call('ZREMRANGEBYRANK', index, 0, #members - 1)
  return members
end

local function pop_expired(index, deadline, batch)
  return pop_oldest(index, redis.call('ZCOUNT', index, '-inf', deadline), batch)
end

local function pop_beyond(index, retention, batch)
  local size = redis.call('ZCARD', index)
  if size == 0 then return {} end
  local too_old = redis.call('ZCOUNT', index, '-inf', now - math.max(retention.age, request.resend_for))
  local too_many = math.min(
    size - retention.count, redis.call('ZCOUNT', index, '-inf', now - YOUNGEST_TRIMMED_BY_COUNT))
  return pop_oldest(index, math.max(too_old, too_many), batch)
end

for _, status in ipairs(states.ENDED) do
  local retention = status == 'succeeded' and request.succeeded or request.failed
  local ids = pop_beyond(key('ended', status), retention, BATCH)
  if #ids > 0 then runs.erase(ids) end
end

for _, name in ipairs({ 'unique', 'values' }) do
  local fields = pop_expired(key(name .. '_expiry'), now, BATCH)
  if #fields > 0 then redis.call('HDEL', key(name), unpack(fields)) end
end

for _, member in ipairs(pop_expired(key('schedule_values_expiry'), now, BATCH)) do
  local id, name = string.match(member, '^(.-)\t(.*)$')
  redis.call('HDEL', key('schedule_values', id), name)
end

for _, group in ipairs(pop_expired(key('starts_expiry'), now, BATCH)) do
  redis.call('DEL', key('starts', group))
end

lines.tidy(SCHEDULE_BATCH)

-- One that is not yet deleted whole goes back, to be the first of the next call.
local function delete_schedules(index, ids)
  for _, id in ipairs(ids) do
    if not definitions.delete(id) then
      redis.call('ZADD', index, 0, id)
      more = true
    end
  end
end

delete_schedules(key('spent'), pop_beyond(key('spent'), request.failed, SCHEDULE_BATCH))
delete_schedules(key('retired'), pop_expired(key('retired'), now - request.retired, SCHEDULE_BATCH))

more = require('hooks').each('sweep') or more

if not more and memory.is_tight() then more = require('shedding').shed() end
return { more = more }
