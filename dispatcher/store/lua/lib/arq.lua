-- Keeps arq's own keys in step with runs. They lie outside the namespace, so none of this can work
-- on Cluster, where apps that use arq refuse to start.
--
-- A run that was made from an arq job has `arq` (job, queue, expires_at) in its header. Until its
-- result is written, arq's client must still find the job in its queue, so it stays there under the
-- score ADOPTED. The client takes that for "queued", and polling starts just above it.
--
-- A run that has enqueued an arq job has `arq_sent` (job, queue, failures).

arq.ADOPTED = '-1000000000000000'
arq.JOB, arq.RESULT, arq.TRIES = 'arq:job:', 'arq:result:', 'arq:retry:'
arq.IN_PROGRESS, arq.ABORTS = 'arq:in-progress:', 'arq:abort'
arq.ABORTED = 'aborted by an arq client'

-- arq's clients and workers never run on the test harness's clock.
function arq.real_time()
  if not virtual_now then return now end
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

function arq.keys(kind, jobs)
  local keys = {}
  for i, job in ipairs(jobs) do keys[i] = kind .. job end
  return keys
end

-- Called at each claim. Returns false, having ended the run, if it is not to start.
function arq.admit(id, run)
  local job = run.arq.job
  if redis.call('ZSCORE', arq.ABORTS, job) then
    endings.finish(id, run, 'cancelled', cjson.encode({ error = arq.ABORTED }))
  elseif run.arq.expires_at and run.arq.expires_at < now then
    endings.finish(id, run, 'failed', cjson.encode({ error = 'job expired' }))
  else
    redis.call('SET', arq.IN_PROGRESS .. job, id)
    return true
  end
  return false
end

function arq.waits_again(run)
  redis.call('DEL', arq.IN_PROGRESS .. run.arq.job)
end

local MOST_IN_A_COMMAND = 2000
local owed = {}

local function write_owed()
  for queue, batch in pairs(owed) do
    redis.call('HSET', key('arq_endings', queue), unpack(batch.endings))
    redis.call('ZADD', key('arq_replies', queue), unpack(batch.places))
    redis.call('ZADD', key('wake', 'arq:' .. queue), '0', 'work')
  end
  owed = {}
end

-- Only a worker can put a result in arq's format, and a run can end without one. So each ending
-- leaves a copy of itself, which neither retention nor a retry by hand can take away:
-- status, attempts, time, the length of the job's id, and then that id and the run's result.
local function owe_reply(id, run, status, result)
  local job, attempts = run.arq.job, (run.attempts or 0) + (status == 'succeeded' and 1 or 0)
  local batch = owed[run.arq.queue] or { endings = {}, places = {}, time = tostring(now) }
  local last = #batch.endings + 2
  local head = string.format('%s %d %s %d ', status, attempts, batch.time, #job)
  batch.endings[last - 1], batch.endings[last] = id, head .. job .. result
  batch.places[last - 1], batch.places[last] = batch.time, id
  owed[run.arq.queue] = batch
  if last >= MOST_IN_A_COMMAND then write_owed() else defer(write_owed) end
end

local function withdraw(sent)
  if not redis.call('ZSCORE', sent.queue, sent.job) then return end
  if redis.call('EXISTS', arq.IN_PROGRESS .. sent.job) == 1 then
    redis.call('ZADD', arq.ABORTS, arq.real_time(), sent.job)
  else
    redis.call('ZREM', sent.queue, sent.job)
    redis.call('DEL', arq.JOB .. sent.job, arq.TRIES .. sent.job)
  end
end

-- Called before the header is saved. A retry by hand has nothing to do with either job.
function arq.run_ended(id, run, status, result)
  if run.arq then owe_reply(id, run, status, result) end
  if run.arq_sent then withdraw(run.arq_sent) end
  run.arq, run.arq_sent = nil, nil
end
