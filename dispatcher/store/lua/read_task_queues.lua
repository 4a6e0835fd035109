-- The queue of each task that a scheduler or a worker has declared.
-- mode: read
-- answer: queues, by task

local queues, stored = {}, redis.call('HGETALL', key('tasks'))
for i = 1, #stored, 2 do queues[stored[i]] = (decode(stored[i + 1]) or {}).queue or 'default' end
return { queues = queues }
