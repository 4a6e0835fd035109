-- Creates or edits a run-time schedule.
-- mode: grow
-- request: spec, for `definitions.put`
-- answer: declared (the id belongs to the app), or change

local definitions = require('definitions')

if redis.call('SISMEMBER', key('declared'), request.spec.id) == 1 then return { declared = true } end
return { change = definitions.put(request.spec, false) }
