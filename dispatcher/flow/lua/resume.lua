-- Resumes a queue or a task.
-- mode: settle
-- request: kind (queue or task), name
-- answer: changed

local audit = require('audit')
local hints = require('hints')
local pauses = require('flow/pauses')

local kind, name = request.kind, request.name
local changed = redis.call('HDEL', key('paused'), unpack(pauses.fields(kind, name))) > 0
if changed then
  audit.record(kind .. '_resumed', { [kind] = name })
  hints.to_workers()
end
return { changed = changed }
