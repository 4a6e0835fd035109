-- arq's own keys. They lie outside the namespace, so none of this can work on Cluster, where apps
-- that use arq refuse to start.

local arq = {}

-- Until the result of a job that has become a run is written, arq's client must still find the job
-- in its queue, so it stays there under this score. The client takes that for "queued", and polling
-- starts just above it.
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

return arq
