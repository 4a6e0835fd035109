-- Enqueues an arq job on behalf of an attempt, and notes it on the run for later attempts to find.
-- mode: grow
-- request: id, token, job, queue, lifetime; the one blob is the job
-- answer: fenced

local arq = require('arq/jobs')
local headers = require('headers')
local runs = require('runs')
local sessions = require('sessions')

local run = headers.load(request.id)
if not run or run.cancel or not sessions.holds(request.id, request.token) then
  return { fenced = true }
end
if run.arq_sent and run.arq_sent.job == request.job then return {} end

redis.call('ZADD', request.queue, arq.real_time(), request.job)
redis.call('SET', arq.JOB .. request.job, blob(1), 'PX', request.lifetime)
run.arq_sent = { job = request.job, queue = request.queue, failures = run.failures or 0 }
runs.save(request.id, run)
