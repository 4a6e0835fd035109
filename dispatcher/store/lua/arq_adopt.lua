-- Makes a run of each arq job that is still as it was read. A re-send finds them all adopted.
-- mode: settle
-- request: queue, jobs, each with
--   id, spec  the run to make
--   error     why it cannot run, if so: the run is then made as failed
--   Three blobs a job: its id, its payload as read (empty if it had expired), the run's arguments.
-- answer: adopted (how many)

-- Where arq's client moves a deferred job, just before it asks for the abort.
local ABORTING = 1
local queue, adopted = request.queue, 0

local function adopt(wanted, job, arguments, score)
  local id, run = wanted.id, runs.header(wanted.spec)
  local lifetime = redis.call('PTTL', arq.JOB .. job)
  run.arq = { job = job, queue = queue, expires_at = lifetime >= 0 and now + lifetime or nil }
  -- For as long as this key exists, arq's client refuses a second job of the same id.
  redis.call('PERSIST', arq.JOB .. job)
  redis.call('HSET', key('arq_runs', queue), job, id)
  runs.store(run, { id }, { arguments })
  if wanted.error then
    audit.record('arq_job_refused',
      { level = 'error', run_id = id, task = run.task, job_id = wanted.job_id, reason = wanted.error })
    endings.finish(id, run, 'failed', cjson.encode({ error = wanted.error }))
  elseif score == ABORTING then
    endings.finish(id, run, 'cancelled', cjson.encode({ error = arq.ABORTED }))
  else
    lanes.add(run, { id }, now)
  end
end

for i, wanted in ipairs(request.jobs) do
  local job, payload = blob(3 * i - 2), blob(3 * i - 1)
  local score = tonumber(redis.call('ZSCORE', queue, job) or arq.ADOPTED)
  if score > tonumber(arq.ADOPTED) and payload == (redis.call('MGET', arq.JOB .. job)[1] or '') then
    adopted = adopted + 1
    redis.call('ZADD', queue, arq.ADOPTED, job)
    -- A slow abort() can put a job back that has a run already, or even a result.
    if redis.call('HEXISTS', key('arq_runs', queue), job) == 0 then
      if payload == '' and redis.call('EXISTS', arq.RESULT .. job) == 1 then
        redis.call('ZREM', queue, job)
      else
        adopt(wanted, job, blob(3 * i), score)
      end
    end
  end
end
return { adopted = adopted }
