-- A session is one life of one worker. Its lease covers every dispatch key that it holds, so a
-- renewal costs the same for one run as for thousands. A session is alive until it is reclaimed,
-- however overdue; once reclaimed, nothing that it sends is accepted.
--
-- A dispatch key holds the attempt's token, `session:call:time`. The session part is random.

local sessions = {}

sessions.SILENT = 'its worker stopped responding'

-- Why a run is given up, when it has lost a worker that was running nothing else.
function sessions.last_straw(run)
  local count = run.earlier_deaths and 3 + run.earlier_deaths or 'three'
  if run.stalled then return 'it lost ' .. count .. ' workers; ' .. run.stalled end
  return 'its worker died ' .. count .. ' times, the last time while running nothing else'
end

function sessions.is_alive(session)
  return redis.call('ZSCORE', key('leases'), session) ~= false
end

function sessions.renew(session, lease)
  redis.call('ZADD', key('leases'), now + lease, session)
  redis.call('HSET', key('session', session), 'renewed_at', now)
end

function sessions.take_for_dead(session)
  redis.call('ZREM', key('leases'), session)
  redis.call('SADD', key('reclaiming'), session)
end

function sessions.renewed_at(session)
  return tonumber(redis.call('HGET', key('session', session), 'renewed_at') or 0)
end

-- A failover can forget a call that was answered. `answered` is, by channel, the worker's last.
function sessions.has_forgotten_a_call(session, answered)
  for channel, call in pairs(answered or {}) do
    if call > tonumber(redis.call('HGET', key('session', session), 'call' .. channel) or 0) then
      return true
    end
  end
  return false
end

function sessions.new_token(session, channel, call)
  return session .. ':' .. channel .. '.' .. call .. ':' .. now
end

-- Returns the session, and the time of the claim.
function sessions.read_token(token)
  local session, started_at = string.match(token, '^(.-):.*:(%d+)$')
  return session, tonumber(started_at)
end

-- Returns the session that is running `id`, and since when.
function sessions.holder(id)
  local token = redis.call('GET', key('dispatch', id))
  if token then return sessions.read_token(token) end
end

function sessions.holds(id, token)
  return redis.call('GET', key('dispatch', id)) == token
    and sessions.is_alive((sessions.read_token(token)))
end

function sessions.ask_to_cancel(session, id)
  redis.call('SADD', key('cancels', session), id)
  require('hints').leave(session, 'cancel')
end

-- Forgets a session that holds nothing any more, and its pool if it was the last member.
function sessions.erase(session)
  local worker = decode(redis.call('HGET', key('workers'), session))
  redis.call('HDEL', key('workers'), session)
  redis.call('ZREM', key('leases'), session)
  redis.call('SREM', key('reclaiming'), session)
  redis.call('DEL', key('session', session), key('cancels', session),
    key('wake', session), key('wake', session .. ':drain'))
  if not (worker and type(worker.pool) == 'string') then return end
  redis.call('SREM', key('members', worker.pool), session)
  if redis.call('HGET', key('volunteers'), worker.pool) == session then
    redis.call('HDEL', key('volunteers'), worker.pool)
  end
  if redis.call('EXISTS', key('members', worker.pool)) == 0 then
    require('pools').erase(worker.pool)
  else
    -- It may have been the one worker that was timing the next due run.
    require('hints').to_workers()
  end
end

return sessions
