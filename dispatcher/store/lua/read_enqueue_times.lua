-- When runs were enqueued.
-- mode: read
-- request: ids
-- answer: times, with 0 for a run that does not exist

local headers = require('headers')

local times = {}
for n, id in ipairs(request.ids) do times[n] = (headers.load(id) or { enqueued_at = 0 }).enqueued_at end
return { times = times }
