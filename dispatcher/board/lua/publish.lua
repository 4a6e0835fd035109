-- Publishes artifacts from outside a run.
-- mode: grow
-- request: receipt, drafts (see `publishing.publish`)
-- answer: ids, duplicate

local publishing = require('board/publishing')

local ids, duplicate = publishing.publish(request.drafts)
return { ids = ids, duplicate = duplicate }
