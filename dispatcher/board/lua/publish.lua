-- Publishes artifacts from outside a run.
-- mode: grow
-- request: receipt, drafts (see `streams.publish`)
-- answer: ids, duplicate

local streams = require('board/streams')

local ids, duplicate = streams.publish(request.drafts)
return { ids = ids, duplicate = duplicate }
