-- Stores one step of an agent's routing: its new runs, what waits, and how far it has read.
-- Refused if another step was stored since the router looked, so no artifact is routed twice.
-- mode: grow
-- request:
--   agent, router, lease, version (as polled), next_version, positions, deadline, reports
--   hold     ids of artifacts that now wait; their entries are the first blobs
--   release  ids of artifacts that wait no longer
--   runs     specs for `runs.create_from_request`; or else
--   wakes    each { schedule, reason }, for those that are schedules of the agent `woken`
-- answer: stored

local readers = require('board/readers')
local runs = require('runs')

local state, held = key('board_router', request.agent), key('board_held', request.agent)
local version = redis.call('HGET', state, 'version')
if version ~= request.version then return { stored = version == request.next_version } end

redis.call('HSET', state, 'version', request.next_version, 'deadline', request.deadline or '',
  'owner', request.router, 'lent_until', now + request.lease)
for i, id in ipairs(request.hold) do redis.call('HSET', held, id, blob(i)) end
for first = 1, #request.release, 1000 do
  redis.call('HDEL', held, unpack(request.release, first, math.min(first + 999, #request.release)))
end
for _, spec in ipairs(request.runs or {}) do runs.create_from_request(spec) end
for _, wake in ipairs(request.wakes or {}) do
  local schedules = require('schedules')
  local s = schedules.load(wake.schedule)
  if s and s.task == request.woken and not s.deleted and not schedules.is_over(s) then
    schedules.add_wake(s, { reason = wake.reason })
    require('audit').record('woken', { reason = wake.reason }, s)
    schedules.save(s)
  end
end
readers.advance(request.agent, request.positions)
readers.report(request.reports)
return { stored = true }
