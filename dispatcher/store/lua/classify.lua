-- Moves waiting runs into the partitions of their concurrency keys.
-- mode: settle
-- request: partitions, by run id

local endings = require('endings')
local headers = require('headers')
local lanes = require('lanes')
local runs = require('runs')

for id, partition in pairs(request.partitions) do
  local run = headers.load(id)
  local place = run and not run.limit and lanes.remove(run, id)
  if not run or run.corrupt then
    -- Nothing says which lane it is in, and left there it would be offered again for ever.
    for _, name in ipairs(redis.call('ZRANGE', key('lanes'), '-inf', now, 'BYSCORE')) do
      if redis.call('ZREM', lanes.key(name), id) == 1 then
        lanes.reindex(name)
        endings.vanished(id)
      end
    end
  elseif place then
    run.limit = partition
    runs.save(id, run)
    lanes.add(run, { id }, place)
  end
end
