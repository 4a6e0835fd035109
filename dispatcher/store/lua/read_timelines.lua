-- The latest audit events of several schedules, and what became of the runs that they dispatched.
-- mode: read
-- request: ids, limit (of events for each)
-- answer: timelines: for each schedule, for each event from the newest, { status, ended_at }
--   if it names a run that is still on record, or else {}
-- attached: the events, in the same order

local runs = require('runs')
local states = require('states')

local timelines = {}
for i, id in ipairs(request.ids) do
  timelines[i] = {}
  local entries = redis.call('XREVRANGE', key('audit', id), '+', '-', 'COUNT', request.limit)
  for j, entry in ipairs(entries) do
    local event, outcome = decode(entry[2][2]) or {}, {}
    if event.event == 'dispatched' and runs.exists(event.run_id) then
      outcome.status, outcome.ended_at = states.of(event.run_id)
    end
    timelines[i][j] = outcome
    attach(entry[2][2])
  end
end
return { timelines = timelines }
