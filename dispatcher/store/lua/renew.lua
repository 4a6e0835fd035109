-- Extends the lease on everything that a session holds.
-- mode: settle
-- request: session, lease, progress (a blob: done and total by run id)
-- answer: alive

local sessions = require('sessions')

if not sessions.is_alive(request.session) then return { alive = false } end
sessions.renew(request.session, request.lease)
redis.call('HSET', key('session', request.session), 'progress', blob(request.progress))
return { alive = true }
