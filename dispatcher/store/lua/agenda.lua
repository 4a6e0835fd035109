-- Hands the leader the grid schedules that need planning.
-- mode: read
-- request: limit
-- answer: now, next_at (of the first schedule not handed over), schedules: { id, alive_at }
-- attached: each one's state and definition

local headers = require('headers')
local sessions = require('sessions')

-- When the run in flight was last known to be under way: executing, or waiting out a retry's delay.
local function alive_at(run_id)
  if type(run_id) ~= 'string' then return now end
  local session = sessions.holder(run_id)
  if session then return sessions.renewed_at(session) end
  return math.min(now, (headers.load(run_id) or {}).due_at or now)
end

local due = {}
local ids = redis.call('ZRANGE', key('agenda'), '-inf', now, 'BYSCORE', 'LIMIT', 0, request.limit)
for i, id in ipairs(ids) do
  local state = redis.call('HGET', key('schedules'), id)
  due[i] = { id = id, alive_at = alive_at((decode(state) or {}).current) }
  attach(state)
  attach(redis.call('HGET', key('definitions'), id))
end
local next_at = redis.call('ZRANGE', key('agenda'), #ids, #ids, 'WITHSCORES')[2]
return { now = now, schedules = due, next_at = next_at and tonumber(next_at) }
