-- Makes a run of each arq job that is still as it was read. A re-send finds them all adopted.
-- mode: settle
-- request: queue, jobs, each with
--   id, spec  the run to make
--   longest   how long an attempt can last
--   error     why it cannot run, if so: the run is then made as failed
--   Three blobs a job: its id, its payload as read (empty if it had expired), the run's arguments.
-- answer: adopted (how many)

local arq = require('arq/jobs')
local audit = require('audit')
local endings = require('endings')
local headers = require('headers')
local lanes = require('lanes')
local runs = require('runs')
local sizes = require('sizes')

-- Where arq's client moves a deferred job, just before it asks for the abort.
local ABORTING = 1
local queue, jobs = request.queue, {}
for i = 1, #request.jobs do jobs[i] = blob(3 * i - 2) end

local job_keys = arq.keys(arq.JOB, jobs)
local scores = redis.call('ZMSCORE', queue, unpack(jobs))
local payloads = redis.call('MGET', unpack(job_keys))
local earlier_runs = redis.call('HMGET', key('arq_runs', queue), unpack(jobs))

local marks, links, arguments, by_lane = {}, {}, {}, {}

local function append(list, first, second)
  local size = #list
  list[size + 1], list[size + 2] = first, second
end

local function adopt(i, wanted)
  local id, run = wanted.id, headers.new(wanted.spec)
  local lifetime = redis.call('PTTL', job_keys[i])
  local expires_at = lifetime >= 0 and now + lifetime or nil
  run.arq = { job = jobs[i], queue = queue, expires_at = expires_at, longest = wanted.longest }
  -- For as long as this key exists, arq's client refuses a second job of the same id.
  redis.call('PERSIST', job_keys[i])
  append(links, jobs[i], id)
  append(arguments, id, blob(3 * i))
  sizes.note(blob(3 * i))
  if wanted.error then
    audit.record('arq_job_refused',
      { level = 'error', run_id = id, task = run.task, job_id = wanted.job_id, reason = wanted.error })
    endings.without_attempt('refuse', id, run, wanted.error)
  elseif tonumber(scores[i]) == ABORTING then
    endings.without_attempt('drop', id, run, arq.ABORTED)
  else
    runs.save(id, run)
    local lane = lanes.key(lanes.name(run), run.limit)
    by_lane[lane] = by_lane[lane] or { run = run, ids = {} }
    table.insert(by_lane[lane].ids, id)
  end
end

local adopted, lowest = 0, tonumber(arq.ADOPTED)
for i, wanted in ipairs(request.jobs) do
  if scores[i] and tonumber(scores[i]) > lowest and (payloads[i] or '') == blob(3 * i - 1) then
    adopted = adopted + 1
    -- A slow abort() can put back a job that has a result already, or a run.
    if not (payloads[i] or earlier_runs[i]) and redis.call('EXISTS', arq.RESULT .. jobs[i]) == 1 then
      redis.call('ZREM', queue, jobs[i])
    else
      append(marks, arq.ADOPTED, jobs[i])
      if not earlier_runs[i] then adopt(i, wanted) end
    end
  end
end

if #marks > 0 then redis.call('ZADD', queue, unpack(marks)) end
if #links > 0 then
  redis.call('HSET', key('arq_runs', queue), unpack(links))
  redis.call('HSET', key('args'), unpack(arguments))
end
for _, lane in pairs(by_lane) do lanes.add(lane.run, lane.ids, now) end
return { adopted = adopted }
