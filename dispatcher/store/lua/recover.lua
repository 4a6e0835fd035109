-- Takes runs back from workers whose leases have run out, a batch at a time.
-- mode: settle
-- request: lease (the caller's), unless_led (do nothing while there is a leader), and
--   stepped_by  how much more Redis's clock had moved than the caller's, at its last call
-- answer: now, led, more

local audit = require('audit')
local clock_steps = require('clock_steps')
local endings = require('endings')
local headers = require('headers')
local lanes = require('lanes')
local leadership = require('leadership')
local schedules = require('schedules')
local sessions = require('sessions')

local BATCH = 500
local DEAD_SESSIONS = 50
local LEAST_STEP = 1000

if request.unless_led and leadership.current().live then return { led = true } end

-- A gap between calls means that Redis was away, and workers could not renew. They get one lease.
local last_look, calm_until = unpack(redis.call('HMGET', key('meta'), 'last_look', 'calm_until'))
redis.call('HSET', key('meta'), 'last_look', now)
local gap = now - (last_look or now)
if gap <= -LEAST_STEP then
  clock_steps.note(gap)
elseif request.stepped_by and not virtual_now then
  clock_steps.note(request.stepped_by)
end
clock_steps.bring_leases_back(request.lease)
-- A calm of more than one lease was set before the clock stepped back.
if gap > request.lease / 2 or tonumber(calm_until or 0) > now + request.lease then
  calm_until = now + request.lease
  redis.call('HSET', key('meta'), 'calm_until', calm_until)
end

if now >= tonumber(calm_until or 0) then
  local overdue = redis.call('ZRANGE', key('leases'), '-inf', now, 'BYSCORE', 'LIMIT', 0, DEAD_SESSIONS)
  for _, session in ipairs(overdue) do sessions.take_for_dead(session) end
end

local function reclaim(id, worker, alive_at, has_left)
  local _, started_at = sessions.holder(id)
  redis.call('DEL', key('dispatch', id))
  local run = headers.load(id)
  if not run then return endings.vanished(id) end
  local report = { started_at = started_at, worker = worker, error = sessions.SILENT }
  if has_left then
    report.error = 'its worker shut down before it had finished'
    return endings.interrupt(id, run, report, alive_at)
  end
  if lanes.is_suspect(run) then report.fatal, report.error = true, sessions.last_straw(run) end
  run.deaths = (run.deaths or 0) + 1
  audit.record('lease_lost', { run_id = id, task = run.task, worker = worker },
    run.schedule and schedules.load(run.schedule))
  endings.interrupt(id, run, report, alive_at)
end

local budget = BATCH
for _, session in ipairs(redis.call('SRANDMEMBER', key('reclaiming'), DEAD_SESSIONS)) do
  local worker = decode(redis.call('HGET', key('workers'), session)) or {}
  local alive_at = sessions.renewed_at(session)
  local has_left = redis.call('HEXISTS', key('session', session), 'left') == 1
  local ids = redis.call('SPOP', key('held', session), budget)
  for _, id in ipairs(ids) do reclaim(id, worker.name, alive_at, has_left) end
  budget = budget - #ids
  if budget == 0 then break end
  sessions.erase(session)
end
return { now = now, more = redis.call('EXISTS', key('reclaiming')) == 1 }
