-- Gives a failed, cancelled or lost run a fresh set of retries.
-- mode: grow
-- request: id
-- answer: missing, status (if it cannot be retried), or holder (of its key, if that is taken)

local id = request.id
local run = runs.load(id)
if not run then return { missing = true } end
local status = runs.status(id)
if status ~= 'failed' and status ~= 'cancelled' and status ~= 'lost' then
  return { status = status }
end
local holder = run.key and unique.take(run, id)
if holder then return { holder = holder } end

redis.call('ZREM', key('ended', status), id)
redis.call('HDEL', key('results'), id)
run.failures, run.deaths, run.at_most_once, run.due_at = nil, nil, nil, now

local s = run.schedule and schedules.load(run.schedule)
if s and not s.deleted then
  run.role, run.started, run.reason = 'manual', nil, 'retried by hand'
  runs.save(id, run)
  schedules.add_manual(s, id)
  schedules.save(s)
else
  run.schedule = nil
  runs.save(id, run)
  lanes.add(run, { id }, now)
end
