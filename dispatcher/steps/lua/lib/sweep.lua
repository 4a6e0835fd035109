-- Finishes what did not fit the budget of the script that caused it, and what a client of release
-- 0.1 does without knowing of waits: it publishes, and cancels.

local sweep = {}

local CANCELLED_LOOKED_AT = 200

local function finish_cancelled(id)
  local run = require('headers').load(id)
  if not (run and (run.wait or run.awaited)) then return end
  local ending = { status = 'cancelled', report = redis.call('HGET', key('results'), id), notes = {} }
  require('lanes').remove(run, id)
  if run.inputs then require('steps/durable').finish(id, run, ending) end
  if run.awaited then require('steps/calls').finish(id, run, ending) end
  require('runs').save(id, run)
end

-- `position` is a time, and how many of the runs that were cancelled at that time are done.
local function sweep_cancelled(position)
  local time, done = string.match(position, '^(%d+) (%d+)$')
  local found = redis.call('ZRANGE', key('ended', 'cancelled'), time, '(' .. now, 'BYSCORE',
    'LIMIT', done, CANCELLED_LOOKED_AT, 'WITHSCORES')
  for i = 1, #found, 2 do
    local score = string.format('%d', found[i + 1])
    time, done = score, score == time and done + 1 or 1
  end
  if found[1] then redis.call('HSET', key('wait_sweeps'), '', time .. ' ' .. done) end
  for i = 1, #found, 2 do finish_cancelled(found[i]) end
  return #found == 2 * CANCELLED_LOOKED_AT
end

-- Returns whether there is more.
function sweep.sweep()
  local more = redis.call('EXISTS', key('wait_work')) == 1 and require('steps/calls').work()
  for _, name in ipairs(redis.call('HKEYS', key('wait_sweeps'))) do
    local position = redis.call('HGET', key('wait_sweeps'), name)
    if position and name == '' then
      more = sweep_cancelled(position) or more
    elseif position then
      more = require('steps/answers').sweep(name, position) or more
    end
  end
  return more
end

return sweep
