-- What schedules have been asked for, and have not started on yet.
-- mode: read
-- request: ids
-- answer: requests: for each schedule, { wakes, wake (the oldest), runs (triggered, retried or
--   backfilled), run_id (the first of them, unless it is behind a run in flight) }

local lines = require('lines')
local schedules = require('schedules')

local requests = {}
for i, id in ipairs(request.ids) do
  local s = schedules.load(id) or {}
  local wakes = s.wakes or {}
  requests[i] = {
    wakes = #wakes,
    wake = wakes[1] and wakes[1].reason,
    runs = lines.length(lines.of_schedule(id)) + (s.manual_run and 1 or 0),
    run_id = s.manual_run,
  }
end
return { requests = requests }
