-- Becomes or stays the leader if nobody else is, or resigns.
-- mode: settle
-- request: holder, and resign or else lease, version and abilities
-- answer: term (if the caller leads), vacant_in (if it does not), declaration

local audit = require('audit')
local hints = require('hints')
local leadership = require('leadership')

local leader = leadership.current()
local answer = { declaration = tonumber(redis.call('HGET', key('meta'), 'declaration') or 0) }

local _, gone = leadership.schedulers()
for _, scheduler in ipairs(gone) do redis.call('HDEL', key('schedulers'), scheduler.name) end
if request.resign then
  redis.call('HDEL', key('schedulers'), request.holder)
else
  redis.call('HSET', key('schedulers'), request.holder, cjson.encode({
    version = request.version, abilities = request.abilities, expires_at = now + request.lease,
  }))
end

if request.resign then
  if leader.holder == request.holder then
    redis.call('HDEL', key('leader'), 'holder')
    hints.leave('standby', 'vacant')
  end
elseif leader.holder == request.holder then
  redis.call('HSET', key('leader'), 'expires_at', now + request.lease, 'renewed_at', now)
  answer.term = leader.term
elseif leader.live then
  answer.vacant_in = leader.expires_at - now
else
  answer.term = leader.term + 1
  redis.call('HSET', key('leader'),
    'holder', request.holder, 'term', answer.term, 'expires_at', now + request.lease, 'renewed_at', now)
  audit.record('leader_changed', { leader = request.holder, term = answer.term })
end
return answer
