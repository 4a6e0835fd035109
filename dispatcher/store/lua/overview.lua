-- The state of the namespace. Its cost follows the number of lanes, lines and workers, not of runs.
-- mode: read
-- answer: now, leader, schedulers, workers, waiting (a row for each lane and line), ended, counters,
--   schedules, broken, agenda_due_at

local headers = require('headers')
local lanes = require('lanes')
local leadership = require('leadership')
local lines = require('lines')
local pools = require('pools')
local sessions = require('sessions')
local states = require('states')

for _, worker in ipairs(pools.workers()) do
  worker.running = redis.call('SCARD', key('held', worker.session))
  worker.renewed_at = sessions.renewed_at(worker.session)
end

local waiting = {}

local function add(place, count, due)
  place.waiting, place.due = count, due
  place.has_worker = pools.find(pools.rule_for, place) ~= nil
  place.unmet_need = place.needs and not pools.find(pools.has_ability, place) and place.needs or nil
  place.queue = headers.queue_of(place)
  waiting[#waiting + 1] = place
end

local index = redis.call('ZRANGE', key('lanes'), 0, -1, 'WITHSCORES')
for i = 1, #index, 2 do
  local lane, head = lanes.parse(index[i]), tonumber(index[i + 1])
  lane.next_due = head < math.huge and head or nil
  add(lane, lanes.count_waiting(lane), lanes.count_due(lane))
end
for _, line in ipairs(lines.all()) do
  local count = lines.length(line.name)
  if count > 0 then add(line, count, 0) end
end

local ended = {}
for _, status in ipairs(states.ENDED) do ended[status] = redis.call('ZCARD', key('ended', status)) end

return {
  now = now,
  leader = leadership.current(),
  schedulers = (leadership.schedulers()),
  workers = pools.workers(),
  waiting = waiting,
  ended = ended,
  counters = redis.call('HGETALL', key('counters')),
  schedules = redis.call('ZCARD', key('schedule_ids')),
  broken = redis.call('HLEN', key('broken')),
  agenda_due_at = redis.call('ZRANGE', key('agenda'), 0, 0, 'WITHSCORES')[2],
}
