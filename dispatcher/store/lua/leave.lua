-- Closes a session. Whatever it still holds is left to lapse with its lease.
-- mode: settle
-- request: session

local sessions = require('sessions')

if redis.call('EXISTS', key('held', request.session)) == 0 then sessions.erase(request.session) end
