-- The state of the namespace. Its cost follows the number of workers, not of runs.
-- mode: read
-- answer: now, leader, schedulers, workers, ended, retrying, counters, schedules, broken, agenda_due_at,
--   waits, clock_step, pauses, parked (lanes), and the first page of read_places.lua

local clock_steps = require('clock_steps')
local leadership = require('leadership')
local places = require('places')
local pools = require('pools')
local sessions = require('sessions')
local states = require('states')

for _, worker in ipairs(pools.workers()) do
  worker.running = redis.call('SCARD', key('held', worker.session))
  worker.renewed_at = sessions.renewed_at(worker.session)
end

local waiting, cursors = places.page()

local ended = {}
for _, status in ipairs(states.ENDED) do ended[status] = redis.call('ZCARD', key('ended', status)) end

return {
  now = now,
  leader = leadership.current(),
  schedulers = (leadership.schedulers()),
  workers = pools.workers(),
  waiting = waiting,
  cursors = cursors,
  clock_step = clock_steps.latest(),
  ended = ended,
  retrying = redis.call('ZCARD', key('retrying')),
  counters = redis.call('HGETALL', key('counters')),
  waits = redis.call('HGETALL', key('waits')),
  pauses = redis.call('HVALS', key('paused')),
  parked = redis.call('SMEMBERS', key('parked')),
  schedules = redis.call('ZCARD', key('schedule_ids')),
  broken = redis.call('HLEN', key('broken')),
  agenda_due_at = redis.call('ZRANGE', key('agenda'), 0, 0, 'WITHSCORES')[2],
}
