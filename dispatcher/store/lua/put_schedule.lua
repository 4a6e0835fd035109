-- Creates or edits a run-time schedule.
-- mode: grow
-- request: spec, for `definitions.put`
-- answer: declared (the id belongs to the app), older (a process that would get it wrong), or change

local definitions = require('definitions')

if redis.call('SISMEMBER', key('declared'), request.spec.id) == 1 then return { declared = true } end
local older = request.spec.needs and require('fleet').lacking(request.spec.needs)
if older then return { older = older } end
return { change = definitions.put(request.spec, false) }
