-- Pauses a queue or a task.
-- mode: settle
-- request: kind (queue or task), name, reason
-- answer: lacking (see `fleet.lacking`), or changed

local audit = require('audit')
local fleet = require('fleet')

local kind, name = request.kind, request.name
local lacking = fleet.lacking('flow')
if lacking then return { lacking = lacking } end

local pause = cjson.encode({ [kind] = name, since = now, reason = request.reason })
local changed = redis.call('HSETNX', key('paused'), kind .. '\t' .. name, pause) == 1
if changed then audit.record(kind .. '_paused', { [kind] = name, reason = request.reason }) end
return { changed = changed }
