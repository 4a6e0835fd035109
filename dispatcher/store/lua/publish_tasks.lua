-- Tells clients that have no handler code about tasks.
-- mode: settle
-- request: tasks, each { name, defaults (queue, priority, on_failure, redact), contract (a blob),
--   budget }, and names: for each task, its present name and then its former ones

local aliases = require('aliases')
local headers = require('headers')

for _, task in ipairs(request.tasks) do
  -- Runs of an earlier version may still be on record, so a name stays redacted for good.
  task.defaults.redact = headers.redacted(task.name, task.defaults.redact)
  redis.call('HSET', key('tasks'), task.name, cjson.encode(task.defaults))
  redis.call('HSET', key('contracts'), task.name, blob(task.contract))
  require('hooks').each('task_declared', task)
end
for _, names in ipairs(request.names) do aliases.publish(names) end
