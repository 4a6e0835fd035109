-- Publishes artifacts from outside a run.
-- mode: grow
-- request: receipt, drafts (see `publishing.publish`)
-- answer: ids, and duplicates: the numbers of the drafts whose keys were taken

local publishing = require('board/publishing')

local ids, duplicates = publishing.publish(request.drafts)
return { ids = ids, duplicates = duplicates }
