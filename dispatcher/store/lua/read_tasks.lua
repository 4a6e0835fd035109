-- Lists the published tasks.
-- mode: read
-- request: name, to read only that task's contract
-- answer: names, when no name was given
-- attached: the contract, when one was

if request.name then return attach(redis.call('HGET', key('contracts'), request.name)) end
return { names = redis.call('HKEYS', key('tasks')) }
