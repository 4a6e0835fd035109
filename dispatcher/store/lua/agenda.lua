-- Hands the leader the grid schedules that need planning: the longest due, but when there are more
-- than it can take, also those with the least time between their slots.
-- mode: read
-- request: limit
-- answer: now, next_at (of the first schedule not handed over), schedules: { id, alive_at }
-- attached: each one's state and definition

local headers = require('headers')
local sessions = require('sessions')

-- Planning copies a schedule's arguments to its fire event.
local MAX_BYTES = 8 * 1024 * 1024

-- When the run in flight was last known to be under way: executing, or waiting out a retry's delay.
local function alive_at(run_id)
  if type(run_id) ~= 'string' then return now end
  local session = sessions.holder(run_id)
  if session then return sessions.renewed_at(session) end
  return math.min(now, (headers.load(run_id) or {}).due_at or now)
end

local due, seen, bytes = {}, {}, 0

local function hand_over(id)
  if seen[id] or #due == request.limit or bytes >= MAX_BYTES then return end
  local state = redis.call('HGET', key('schedules'), id)
  due[#due + 1], seen[id] = { id = id, alive_at = alive_at((decode(state) or {}).current) }, true
  attach(state)
  attach(redis.call('HGET', key('definitions'), id))
  bytes = bytes + redis.call('HSTRLEN', key('schedule_args'), id)
end

local ids = redis.call('ZRANGE', key('agenda'), '-inf', now, 'BYSCORE', 'LIMIT', 0, request.limit)
if #ids == request.limit then
  for _, id in ipairs(redis.call('ZRANGE', key('agenda_soon'), 0, 2 * request.limit)) do
    -- One that release 0.1 has taken off the agenda is planned once more, which takes it off here.
    local is_due = tonumber(redis.call('ZSCORE', key('agenda'), id) or now) <= now
    if is_due and #due < request.limit / 2 then hand_over(id) end
  end
end
for _, id in ipairs(ids) do hand_over(id) end
local next_at = redis.call('ZRANGE', key('agenda'), #due, #due, 'WITHSCORES')[2]
return { now = now, schedules = due, next_at = next_at and tonumber(next_at) }
