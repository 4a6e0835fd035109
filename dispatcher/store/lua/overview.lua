-- The state of the namespace. Its cost follows the number of lanes and workers, not of runs.
-- mode: read
-- answer: now, leader, workers, lanes, ended, counters, schedules, broken, agenda_due_at

local workers, pools = {}, {}
local described = redis.call('HGETALL', key('workers'))
for i = 1, #described, 2 do
  local session, worker = described[i], decode(described[i + 1])
  if worker and type(worker.pool) == 'string' and worker.started_at then
    worker.running = redis.call('SCARD', key('held', session))
    worker.renewed_at = sessions.renewed_at(session)
    worker.alive = tonumber(redis.call('ZSCORE', key('leases'), session) or 0) > now
    if worker.alive then pools[worker.pool] = worker end
    workers[#workers + 1] = worker
  end
end

local function has_worker(lane)
  for pool, worker in pairs(pools) do
    local rule = decode(redis.call('HGET', key('pool', pool), lane.task))
    if rule and not worker.queues then return true end
    for _, queue in ipairs(rule and worker.queues or {}) do
      if queue == (lane.queue == '' and rule.queue or lane.queue) then return true end
    end
  end
  return false
end

local waiting = {}
local index = redis.call('ZRANGE', key('lanes'), 0, -1, 'WITHSCORES')
for i = 1, #index, 2 do
  local name, head = index[i], tonumber(index[i + 1])
  local lane = lanes.parse(name)
  lane.has_worker = has_worker(lane)
  lane.next_due = head < math.huge and head or nil
  lane.due = redis.call('ZCOUNT', lanes.key(name), '-inf', now)
  local first_key = lane.keyed and lane.due == 0 and redis.call('ZRANGE', lanes.key(name), 0, 0)[1]
  if first_key then lane.due = redis.call('ZCOUNT', lanes.key(name, first_key), '-inf', now) end
  lane.waiting = lane.keyed and tonumber(redis.call('HGET', key('keyed_depth'), name) or 0)
    or redis.call('ZCARD', lanes.key(name))
  lane.queue = runs.queue_of(lane)
  waiting[#waiting + 1] = lane
end

local ended = {}
for _, status in ipairs(runs.ENDINGS) do ended[status] = redis.call('ZCARD', key('ended', status)) end

return {
  now = now,
  leader = leadership.current(),
  workers = workers,
  lanes = waiting,
  ended = ended,
  counters = redis.call('HGETALL', key('counters')),
  schedules = redis.call('ZCARD', key('schedule_ids')),
  broken = redis.call('HLEN', key('broken')),
  agenda_due_at = redis.call('ZRANGE', key('agenda'), 0, 0, 'WITHSCORES')[2],
}
