-- Opens a worker's session. Workers with the same tasks, rules and queues form a pool.
-- mode: settle
-- request: session, lease, worker (its description, with its pool), and
--   tasks: { name, rule (JSON), contract (a blob) }

local pools = require('pools')
local sessions = require('sessions')

local session, worker = request.session, request.worker
worker.started_at = now
redis.call('HSET', key('workers'), session, cjson.encode(worker))
sessions.renew(session, request.lease)
redis.call('SADD', key('pools'), worker.pool, pools.scan_name(worker.pool))
redis.call('HSET', key('pool', worker.pool), pools.PROFILE,
  cjson.encode({ pool = worker.pool, queues = worker.queues, abilities = worker.abilities }))
require('reach').ask_for_scan(worker.pool)
redis.call('SADD', key('members', worker.pool), session)
for _, task in ipairs(request.tasks) do
  redis.call('HSET', key('pool', worker.pool),
    task.name, task.rule, pools.contract_field(task.name), blob(task.contract))
end
-- So that recovery can tell an outage from a dead worker even at its very first look.
redis.call('HSETNX', key('meta'), 'last_look', now)
