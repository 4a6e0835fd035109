-- Cancels a run.
-- mode: settle
-- request: id
-- answer: missing, or cancelled (false if it had already ended)

local endings = require('endings')
local headers = require('headers')

local run = headers.load(request.id)
if not run then return { missing = true } end
return { cancelled = endings.cancel(request.id, run, 'cancelled on request') }
