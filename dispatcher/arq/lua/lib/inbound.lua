-- Keeps an arq job in step with the run that was made from it, whose header has `arq`.

local arq = require('arq/jobs')
local endings = require('endings')
local hints = require('hints')

local inbound = {}

local LONGEST = 24 * 3600 * 1000 -- of an attempt at a job that release 0.1 has adopted

function inbound.admit(id, run)
  local job = run.arq.job
  if redis.call('ZSCORE', arq.ABORTS, job) then
    endings.without_attempt('drop', id, run, arq.ABORTED)
  elseif run.arq.expires_at and run.arq.expires_at < now and not run.inputs then
    endings.without_attempt('refuse', id, run, 'job expired')
  else
    -- Stock workers pass over the job while this exists, and may be all that is left to run it.
    redis.call('SET', arq.IN_PROGRESS .. job, id, 'PX', string.format('%.0f', run.arq.longest or LONGEST))
    return true
  end
  return false
end

function inbound.requeue(_, run)
  redis.call('DEL', arq.IN_PROGRESS .. run.arq.job)
end

local MOST_IN_A_COMMAND = 2000
local owed = {}

local function write_owed()
  for queue, batch in pairs(owed) do
    redis.call('HSET', key('arq_endings', queue), unpack(batch.endings))
    redis.call('ZADD', key('arq_replies', queue), unpack(batch.places))
    hints.leave('arq:' .. queue, 'work')
  end
  owed = {}
end

-- Only a worker can put a result in arq's format, and a run can end without one. So each ending
-- leaves a copy of itself, which neither retention nor a retry by hand can take away:
-- status, attempts, time, the length of the job's id, and then that id and the run's result.
function inbound.finish(id, run, ending)
  local status = ending.status
  local job, attempts = run.arq.job, (run.attempts or 0) + (status == 'succeeded' and 1 or 0)
  local batch = owed[run.arq.queue] or { endings = {}, places = {}, time = tostring(now) }
  local last = #batch.endings + 2
  local head = string.format('%s %d %s %d ', status, attempts, batch.time, #job)
  batch.endings[last - 1], batch.endings[last] = id, head .. job .. ending.report
  batch.places[last - 1], batch.places[last] = batch.time, id
  owed[run.arq.queue] = batch
  if last >= MOST_IN_A_COMMAND then write_owed() else defer(write_owed) end
  run.arq = nil -- A retry by hand has nothing to do with the job.
end

return inbound
