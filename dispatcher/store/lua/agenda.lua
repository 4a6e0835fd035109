-- Hands the leader the grid schedules that need planning.
-- mode: read
-- request: limit
-- answer: now, next_at (of the first schedule not handed over), schedules: { id, alive_at }
-- attached: each one's state and definition

local due = {}
local ids = redis.call('ZRANGE', key('agenda'), '-inf', now, 'BYSCORE', 'LIMIT', 0, request.limit)
for i, id in ipairs(ids) do
  local state = redis.call('HGET', key('schedules'), id)
  local current = (decode(state) or {}).current
  local session = current and sessions.holder(current)
  due[i] = { id = id, alive_at = session and sessions.renewed_at(session) or now }
  attach(state)
  attach(redis.call('HGET', key('definitions'), id))
end
local next_at = redis.call('ZRANGE', key('agenda'), #ids, #ids, 'WITHSCORES')[2]
return { now = now, schedules = due, next_at = next_at and tonumber(next_at) }
