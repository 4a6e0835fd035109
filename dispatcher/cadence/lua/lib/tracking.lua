-- `ctx.track`: wakes a schedule when a run ends. The run lists such schedules in `trackers`.

local audit = require('audit')
local headers = require('headers')
local runs = require('runs')
local schedules = require('schedules')
local states = require('states')

local tracking = {}

local TRACKED_KEPT = 1000

local function position(list, value)
  for i, item in ipairs(list or {}) do
    if item == value then return i end
  end
end

local function report_end(s, run_id)
  schedules.add_wake(s, { reason = 'tracked run ended', run_id = run_id })
end

local function tell(schedule_id, run_id)
  local s = schedules.load(schedule_id)
  local index = s and position(s.tracked, run_id)
  if not index then return end
  table.remove(s.tracked, index)
  if #s.tracked == 0 then s.tracked = nil end
  report_end(s, run_id)
  schedules.save(s)
end

function tracking.track(s, run_id)
  if position(s.tracked, run_id) then return end
  local run = headers.load(run_id)
  if not run or states.has_ended(run_id) then return report_end(s, run_id) end
  s.tracked, run.trackers = s.tracked or {}, run.trackers or {}
  if #s.tracked >= TRACKED_KEPT then
    audit.record('tracking_dropped', { run_id = table.remove(s.tracked, 1) }, s)
  end
  table.insert(s.tracked, run_id)
  table.insert(run.trackers, s.id)
  runs.save(run_id, run)
end

function tracking.finish(id, run)
  for _, schedule_id in ipairs(run.trackers) do tell(schedule_id, id) end
  run.trackers = nil
end

-- A fire event can be withdrawn without ever ending. Its own schedule is being changed just now.
function tracking.erase(id, run)
  for _, schedule_id in ipairs(run.trackers) do
    if schedule_id ~= run.schedule then tell(schedule_id, id) end
  end
end

return tracking
