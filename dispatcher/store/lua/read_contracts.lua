-- Reads the contract of each version of a task that a live worker has, or else the last published.
-- mode: read
-- request: name
-- attached: the contracts

local pools = require('pools')

local seen = {}

local function add(contract)
  if contract and not seen[contract] then attach(contract) end
  seen[contract] = true
end

local published = redis.call('HGET', key('contracts'), request.name)
pools.find(function(worker)
  if redis.call('HEXISTS', key('pool', worker.pool), request.name) == 1 then
    -- Release 0.1 keeps no contract with its pool.
    add(redis.call('HGET', key('pool', worker.pool), pools.contract_field(request.name)) or published)
  end
end)
if not next(seen) then add(published) end
