-- Takes back the arq job of a run that has ended, whose header has `arq_sent`.

local arq = require('arq/jobs')

local outbound = {}

function outbound.finish(_, run)
  local sent = run.arq_sent
  run.arq_sent = nil
  if not redis.call('ZSCORE', sent.queue, sent.job) then return end
  if redis.call('EXISTS', arq.IN_PROGRESS .. sent.job) == 1 then
    redis.call('ZADD', arq.ABORTS, arq.real_time(), sent.job)
  else
    redis.call('ZREM', sent.queue, sent.job)
    redis.call('DEL', arq.JOB .. sent.job, arq.TRIES .. sent.job)
  end
end

return outbound
