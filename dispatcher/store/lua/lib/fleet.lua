-- Finds a live process of an earlier release, which would get a newer feature wrong.

local leadership = require('leadership')
local pools = require('pools')

local fleet = {}

-- Returns a phrase such as "the worker web-1", or nothing if every process has the ability.
function fleet.lacking(ability)
  local wanted = { needs = ability }
  for _, worker in ipairs(pools.workers()) do
    if worker.alive and not pools.has_ability(worker, wanted) then return 'the worker ' .. worker.name end
  end
  for _, scheduler in ipairs((leadership.schedulers())) do
    if not pools.has_ability(scheduler, wanted) then return 'the scheduler ' .. scheduler.name end
  end
  -- A scheduler of release 0.1 is seen only while it leads.
  local leader = leadership.current()
  if leader.live and redis.call('HEXISTS', key('schedulers'), leader.holder) == 0 then
    return 'the scheduler ' .. leader.holder
  end
end

return fleet
