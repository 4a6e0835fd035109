-- Cancels the runs whose arq jobs were aborted, and reads the jobs that are due and have no run yet.
-- mode: settle
-- request: queue, count, bytes
-- answer: wrong_type, or aborted (how many), now, next_due_in, imminent (a job is due in 1 ms)
-- attached: each job's id and payload; no payload if it has expired

local arq = require('arq/jobs')
local endings = require('endings')
local headers = require('headers')

local PAGE, MOST_PAGES, MOST_ABORTS = 25, 200, 500
local queue = request.queue

local kind = redis.call('TYPE', queue).ok
if kind == 'none' then return {} end
if kind ~= 'zset' then return { wrong_type = kind } end

-- All queues share one set of aborts, and arq leaves stale ids in it. If both that and the queue
-- are large, each call looks at a share of the smaller, chosen by the time.
local function aborted_jobs()
  local smaller, larger = arq.ABORTS, queue
  local size, other_size = redis.call('ZCARD', smaller), redis.call('ZCARD', larger)
  if other_size < size then smaller, larger, size = larger, smaller, other_size end
  if size == 0 then return {} end
  local first = arq.real_time() % math.ceil(size / MOST_ABORTS) * MOST_ABORTS
  local jobs, found = redis.call('ZRANGE', smaller, first, first + MOST_ABORTS - 1), {}
  for i, score in ipairs(redis.call('ZMSCORE', larger, unpack(jobs))) do
    if score then found[#found + 1] = jobs[i] end
  end
  return found
end

local aborted = 0
for _, job in ipairs(aborted_jobs()) do
  local id = redis.call('HGET', key('arq_runs', queue), job)
  local run = id and headers.load(id)
  if run then
    if run.arq then endings.cancel(id, run, arq.ABORTED) end
    redis.call('ZREM', arq.ABORTS, job)
    aborted = aborted + 1
  end
end

local due_by = math.max(now, arq.real_time())

local function attach_due_jobs()
  local count, bytes = 0, 0
  for page = 0, MOST_PAGES - 1 do
    local jobs = redis.call(
      'ZRANGE', queue, '(' .. arq.ADOPTED, due_by, 'BYSCORE', 'LIMIT', page * PAGE, PAGE)
    if #jobs == 0 then return end
    -- During a changeover, a stock worker may still be finishing some.
    local in_progress = redis.call('MGET', unpack(arq.keys(arq.IN_PROGRESS, jobs)))
    for i, job in ipairs(jobs) do
      if not in_progress[i] then
        local payload = redis.call('MGET', arq.JOB .. job)[1]
        attach(job)
        attach(payload)
        count, bytes = count + 1, bytes + #(payload or '')
        if count >= request.count or bytes >= request.bytes then return end
      end
    end
    if #jobs < PAGE then return end
  end
end

attach_due_jobs()
local later = redis.call(
  'ZRANGE', queue, string.format('(%.0f', due_by), '+inf', 'BYSCORE', 'LIMIT', 0, 1, 'WITHSCORES')[2]
local wait = later and math.min(tonumber(later) - now, 1e12)
local imminent = later and tonumber(later) <= due_by + 1
return { aborted = aborted, now = now, next_due_in = wait, imminent = imminent }
