-- Becomes or stays the leader if nobody else is, or resigns.
-- mode: settle
-- request: holder, lease, resign
-- answer: term (if the caller leads), vacant_in (if it does not), declaration

local leader = leadership.current()
local answer = { declaration = tonumber(redis.call('HGET', key('meta'), 'declaration') or 0) }

if request.resign then
  if leader.holder == request.holder then
    redis.call('HDEL', key('leader'), 'holder')
    redis.call('ZADD', key('wake', 'standby'), 0, 'vacant')
  end
elseif leader.holder == request.holder then
  redis.call('HSET', key('leader'), 'expires_at', now + request.lease)
  answer.term = leader.term
elseif leader.live then
  answer.vacant_in = leader.expires_at - now
else
  answer.term = leader.term + 1
  redis.call('HSET', key('leader'),
    'holder', request.holder, 'term', answer.term, 'expires_at', now + request.lease)
  audit.record('leader_changed', { leader = request.holder, term = answer.term })
end
return answer
