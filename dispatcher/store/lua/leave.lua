-- Closes a session. Whatever it still holds goes back when its lease ends, and counts as no death.
-- mode: settle
-- request: session

local sessions = require('sessions')

if redis.call('EXISTS', key('held', request.session)) == 0 then return sessions.erase(request.session) end
redis.call('HSET', key('session', request.session), 'left', now)
