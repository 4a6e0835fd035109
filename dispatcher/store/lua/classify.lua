-- Moves waiting runs into the partitions of their concurrency keys.
-- mode: settle
-- request: lane (that they are in), partitions (by run id)

local endings = require('endings')
local headers = require('headers')
local lanes = require('lanes')
local runs = require('runs')

for id, partition in pairs(request.partitions) do
  local run = headers.load(id)
  local place = run and not run.limit and lanes.remove(run, id)
  if place then
    run.limit = partition
    runs.save(id, run)
    lanes.add(run, { id }, place)
  elseif (not run or run.corrupt) and redis.call('ZREM', lanes.key(request.lane), id) == 1 then
    -- Left in the lane, it would be offered again for ever.
    lanes.reindex(request.lane)
    endings.vanished(id)
  end
end
