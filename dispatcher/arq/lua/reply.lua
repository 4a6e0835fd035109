-- Writes arq results, and in the same step removes their jobs, as a stock worker does.
-- mode: settle
-- request: queue, ids (of runs), keep (milliseconds; absent for ever)
--   Two blobs a run: its job's id, and the result (empty for none).

local arq = require('arq/jobs')

local queue, replies = request.queue, key('arq_replies', request.queue)
local is_owed = redis.call('ZMSCORE', replies, unpack(request.ids))
local keep = request.keep and string.format('%.0f', request.keep)
local ids, jobs = {}, {}

for i, id in ipairs(request.ids) do
  -- Only the first reply counts: by the time of a second, the job's id may be another job's.
  if is_owed[i] then
    local job, result = blob(2 * i - 1), blob(2 * i)
    if result ~= '' and keep then
      redis.call('SET', arq.RESULT .. job, result, 'PX', keep)
    elseif result ~= '' then
      redis.call('SET', arq.RESULT .. job, result)
    end
    ids[#ids + 1], jobs[#jobs + 1] = id, job
  end
end
if #ids == 0 then return end

redis.call('ZREM', replies, unpack(ids))
redis.call('HDEL', key('arq_endings', queue), unpack(ids))
redis.call('HDEL', key('arq_runs', queue), unpack(jobs))
redis.call('ZREM', queue, unpack(jobs))
redis.call('ZREM', arq.ABORTS, unpack(jobs))
for _, kind in ipairs({ arq.JOB, arq.IN_PROGRESS, arq.TRIES }) do
  redis.call('DEL', unpack(arq.keys(kind, jobs)))
end
