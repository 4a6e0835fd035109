-- The audit streams and the fleet-wide counters. Events also go back to the caller, which logs them.

local audit = {}

local DEFAULT_LIMIT = 100000
local events, counts = {}, {}

local function write_counts()
  for name, amount in pairs(counts) do redis.call('HINCRBY', key('counters'), name, amount) end
end

local function write_events()
  local limit = redis.call('HGET', key('meta'), 'audit_limit') or DEFAULT_LIMIT
  for _, line in ipairs(events) do
    redis.call('XADD', key('audit'), 'MAXLEN', '~', limit, '*', 'event', line)
  end
  reply[2] = '[' .. table.concat(events, ',') .. ']'
end

function audit.count(name, amount)
  counts[name] = (counts[name] or 0) + (amount or 1)
  defer(write_counts)
end

-- `schedule` is the state of the schedule that the event is about, if any.
function audit.record(event, fields, schedule)
  fields.event, fields.ts = event, now
  if schedule then fields.schedule = schedule.id end
  local line = cjson.encode(fields)
  if schedule then
    redis.call('XADD', key('audit', schedule.id), 'MAXLEN', schedule.audit_limit, '*', 'event', line)
  end
  events[#events + 1] = line
  audit.count(event, fields.count)
  defer(write_events)
end

return audit
