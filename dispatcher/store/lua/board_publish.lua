-- Publishes artifacts from outside a run.
-- mode: grow
-- request: receipt, drafts (see `board.publish`)
-- answer: ids, duplicate

local ids, duplicate = board.publish(request.drafts)
return { ids = ids, duplicate = duplicate }
