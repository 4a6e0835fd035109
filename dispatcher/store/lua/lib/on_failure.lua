-- Enqueues a task's `on_failure` task in the commit that ends one of its runs as failed or lost.

local headers = require('headers')
local runs = require('runs')

local on_failure = {}

-- In a deploy the worker that ran it knows best. Recovery has only what was last published.
local function handler_of(task)
  local rule = request.pool and require('pools').rule(request.pool, task)
  return (rule or headers.defaults(task)).on_failure
end

function on_failure.finish(id, run, ending)
  if ending.status ~= 'failed' and ending.status ~= 'lost' then return end
  local task, meta = handler_of(run.task), decode(run.meta) or {}
  if not task or meta.after_failure then return end
  meta.after_failure, meta.trigger = true, nil
  -- A run can fail again after a retry by hand, even within the millisecond.
  local new_id = string.format('failure-%s-%d', string.gsub(id, '@', '-'), run.attempts or 0)
  while runs.exists(new_id) do new_id = new_id .. '+' end
  local spec = { task = task, parent = id, meta = cjson.encode(meta) }
  runs.create(spec, { new_id }, { cjson.encode({ run_id = id }) })
end

return on_failure
