-- A run's states, and every way from one to another. docs/architecture.md draws this table.
--
-- The state is where the run's id is: a waiting run's is in a lane or a line, a running one has a
-- dispatch key, and one that has ended is in the `ended` set of its status.

local states = {}

states.ENDED = { 'succeeded', 'failed', 'cancelled', 'lost' }

-- `counts` is what a transition adds to the run's record: an attempt, or a failure, which is an
-- attempt that also uses a retry. A success adds nothing, so that its header need not be rewritten.
-- `survived` says that its worker has lived through it, so that earlier deaths no longer count.
states.TRANSITIONS = {
  enqueue   = { to = 'waiting' },
  claim     = { from = 'waiting', to = 'running' },
  refuse    = { from = 'waiting', to = 'failed' },
  drop      = { from = 'waiting', to = 'cancelled' },
  succeed   = { from = 'running', to = 'succeeded' },
  retry     = { from = 'running', to = 'waiting',   counts = 'failure', survived = true },
  fail      = { from = 'running', to = 'failed',    counts = 'failure', survived = true },
  redo_step = { from = 'running', to = 'waiting',   counts = 'attempt', survived = true },
  suspend   = { from = 'running', to = 'waiting',   survived = true },
  hand_back = { from = 'running', to = 'waiting' },
  interrupt = { from = 'running', to = 'waiting',   counts = 'attempt' },
  lose      = { from = 'running', to = 'lost',      counts = 'attempt' },
  give_up   = { from = 'running', to = 'failed',    counts = 'attempt' },
  stop      = { from = 'running', to = 'cancelled', counts = 'attempt' },
  revive    = { from = 'failed cancelled lost', to = 'waiting' },
}

function states.allows(transition, status)
  return string.find(states.TRANSITIONS[transition].from, status, 1, true) ~= nil
end

-- Of a run that waits. One that was claimed and handed back has not.
function states.has_started(run)
  return run.attempts or run.inputs
end

function states.has_ended(id)
  return redis.call('HEXISTS', key('results'), id) == 1
end

-- Returns the status, and the time of the end if there was one.
function states.of(id)
  if states.has_ended(id) then
    for _, status in ipairs(states.ENDED) do
      local ended_at = redis.call('ZSCORE', key('ended', status), id)
      if ended_at then return status, tonumber(ended_at) end
    end
  end
  return redis.call('EXISTS', key('dispatch', id)) == 1 and 'running' or 'waiting'
end

-- The statuses of up to 1,000 runs, in a few commands.
function states.of_many(ids)
  local statuses, dispatch, keys = {}, key('dispatch', ''), {}
  for n = 1, #ids do keys[n] = dispatch .. ids[n] end
  for n, token in ipairs(redis.call('MGET', unpack(keys))) do
    statuses[n] = token and 'running' or 'waiting'
  end
  for _, status in ipairs(states.ENDED) do
    for n, ended_at in ipairs(redis.call('ZMSCORE', key('ended', status), unpack(ids))) do
      if ended_at then statuses[n] = status end
    end
  end
  return statuses
end

return states
