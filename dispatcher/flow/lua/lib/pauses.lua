-- Paused queues and tasks. Their runs stay in their lanes, which workers pass over, so a pause
-- costs the same whatever waits behind it.

local aliases = require('aliases')
local headers = require('headers')

local pauses = {}

-- The fields of `paused` that stand for a queue, or for a task under any of its names.
function pauses.fields(kind, name)
  local fields = {}
  for i, each in ipairs(kind == 'task' and aliases.names(name) or { name }) do
    fields[i] = kind .. '\t' .. each
  end
  return fields
end

local function is_paused(kind, name)
  for _, field in ipairs(pauses.fields(kind, name)) do
    if redis.call('HEXISTS', key('paused'), field) == 1 then return true end
  end
  return false
end

-- In a deploy, a worker's rule can name another queue for the task than the published one.
function pauses.closed(place)
  if is_paused('task', place.task) then return 'its task is paused' end
  local by_rule = place.queue == '' and place.rule and is_paused('queue', place.rule.queue)
  if by_rule or is_paused('queue', headers.queue_of(place)) then return 'its queue is paused' end
end

function pauses.confirm(_, run)
  return not pauses.closed(run)
end

return pauses
