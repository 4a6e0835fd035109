-- Goes through one slice of the schedules, in the order of their ids.
-- mode: read
-- request: from (an id, or the start of one), after (the last id of the slice before), beyond (the
--   first id not wanted), among (paused, missed or late), late_by, missed_for
-- answer: rows: { id, task }, which for `late` are only candidates; last (unless that was the end)

local schedules = require('schedules')

local SLICE = 500

local tests = {}

function tests.paused(s)
  return s.paused_at and not s.retired_at
end

function tests.missed(s)
  return s.missed and (s.missed.at > now - request.missed_for or s.missed.at > (s.last_started_at or 0))
end

-- The next slot of a grid that no leader has planned takes a calendar to tell.
function tests.late(s)
  if s.flying > 0 or not schedules.is_active(s) then return false end
  local slot = s.grid and (s.upcoming or s.position) or math.huge
  return math.min(slot, s.own_at or math.huge) < now - request.late_by
    or (s.next_at and s.next_slot < now - request.late_by)
end

local from = request.after and '(' .. request.after or '[' .. (request.from or '')
local beyond = request.beyond and '(' .. request.beyond or '+'
local ids, rows = redis.call('ZRANGE', key('schedule_ids'), from, beyond, 'BYLEX', 'LIMIT', 0, SLICE), {}
for _, id in ipairs(ids) do
  local s = schedules.load(id)
  if not request.among or (s and tests[request.among](s)) then
    rows[#rows + 1] = { id = id, task = s and s.task }
  end
end
return { rows = rows, last = ids[SLICE] }
