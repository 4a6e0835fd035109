-- The runs whose last attempt failed and that have another to come, by when it failed. They are
-- waiting or running like any other, so without this nothing would show that a task is in trouble.

local retrying = {}

local TIDIED_AT_ONCE = 100
local WHAT_FAILED = { retry = 'run', redo_step = 'step' }

function retrying.finish(id, run)
  redis.call('ZREM', key('retrying'), id)
  run.retrying = nil
end

-- The run may go on for hours after that one step has been done again.
function retrying.admit(id, run)
  if run.retrying == 'step' then retrying.finish(id, run) end
end

function retrying.requeue(id, run, ending)
  if WHAT_FAILED[ending.transition] then
    redis.call('ZADD', key('retrying'), now, id)
    run.retrying = WHAT_FAILED[ending.transition]
  elseif run.retrying and ending.transition == 'suspend' then
    retrying.finish(id, run)
  end
end

function retrying.last_report(id, run)
  return run.retrying and redis.call('LRANGE', key('attempts', id), -1, -1)[1] or false
end

-- Forgets those that release 0.1 has ended. Each second it looks at another stretch.
function retrying.sweep()
  local count = redis.call('ZCARD', key('retrying'))
  if count == 0 then return false end
  local first = math.floor(now / 1000) % math.ceil(count / TIDIED_AT_ONCE) * TIDIED_AT_ONCE
  for _, id in ipairs(redis.call('ZRANGE', key('retrying'), first, first + TIDIED_AT_ONCE - 1)) do
    if require('states').has_ended(id) or redis.call('HEXISTS', key('runs'), id) == 0 then
      redis.call('ZREM', key('retrying'), id)
    end
  end
  return false
end

return retrying
