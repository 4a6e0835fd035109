-- Looks for the result of an arq job.
-- mode: read
-- request: job, queue
-- answer: queued
-- attached: the result, if there is one

local arq = require('arq/jobs')

attach(redis.call('GET', arq.RESULT .. request.job))
return { queued = redis.call('ZSCORE', request.queue, request.job) ~= false }
