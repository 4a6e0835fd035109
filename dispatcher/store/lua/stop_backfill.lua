-- Cancels some of a backfill's runs that have not started. It goes from the last, so that none
-- moves up and starts meanwhile.
-- mode: settle
-- request: id
-- answer: missing, or ids (from the last) and more

local backfills = require('backfills')
local endings = require('endings')
local schedules = require('schedules')

local BATCH = 50

local s = schedules.load(request.id)
if not s or s.deleted then return { missing = true } end
local ids = {}
for n, each in ipairs(backfills.waiting(s, BATCH)) do
  endings.cancel(each.id, each.run, backfills.STOPPED)
  ids[n] = each.id
end
return { ids = ids, more = #ids == BATCH }
