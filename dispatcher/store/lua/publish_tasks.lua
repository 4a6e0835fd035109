-- Tells clients that have no handler code about tasks.
-- mode: settle
-- request: tasks, each { name, defaults (JSON: queue and priority), contract (a blob) }

for _, task in ipairs(request.tasks) do
  redis.call('HSET', key('tasks'), task.name, task.defaults)
  redis.call('HSET', key('contracts'), task.name, blob(task.contract))
end
