-- Finds runs by their deduplication key for as long as they are on record. `unique` knows only the
-- run that has a key now, and only by its task.
--
-- Release 0.1 neither adds to this index nor removes from it. A sweep makes up for both.

local headers = require('headers')

local run_keys = {}

local SWEPT_AT_ONCE = 500
local FLEET_CHECKED_EVERY = 10000

local function member(id, run)
  return run.key .. '\t' .. id
end

function run_keys.add(id, run)
  redis.call('ZADD', key('run_keys'), 0, member(id, run))
end

function run_keys.store(ids, run)
  run_keys.add(ids[1], run)
end

-- For a run that a client of release 0.1 has enqueued.
run_keys.finish = run_keys.add

function run_keys.succeed(ids, runs)
  local entries = {}
  for n, run in ipairs(runs) do
    -- Only this release signs a run, and it has indexed that.
    if not run.signature then entries[#entries + 1], entries[#entries + 2] = '0', member(ids[n], run) end
  end
  if entries[1] then redis.call('ZADD', key('run_keys'), 'NX', unpack(entries)) end
end

function run_keys.erase(id, run)
  redis.call('ZREM', key('run_keys'), member(id, run))
end

-- Ids before `before`, the highest first; at least `count` if there are that many. A key that goes on
-- with a tab gives some that are no run's.
function run_keys.find(wanted, task, before, count)
  local start, ids = wanted .. '\t', {}
  local from = '(' .. (before and start .. before or wanted .. '\n')
  local members = redis.call('ZREVRANGEBYLEX', key('run_keys'), from, '[' .. start, 'LIMIT', 0, count)
  for i, found in ipairs(members) do ids[i] = string.sub(found, #start + 1) end
  for _, name in ipairs(task and { task } or redis.call('HKEYS', key('tasks'))) do
    local holder = redis.call('HGET', key('unique'), name .. '\t' .. wanted)
    local is_missing = holder and not redis.call('ZSCORE', key('run_keys'), start .. holder)
    if is_missing and (not before or holder < before) then ids[#ids + 1] = holder end
  end
  table.sort(ids, function(a, b) return a > b end)
  return ids
end

local function index_run(id)
  local stored = redis.call('HGET', key('runs'), id)
  local run = stored and string.find(stored, '"key":', 1, true) and headers.parse(stored)
  if run and run.key then run_keys.add(id, run) end
end

local function forget_if_gone(found)
  if redis.call('HEXISTS', key('runs'), string.match(found, '[^\t]*$')) == 0 then
    redis.call('ZREM', key('run_keys'), found)
  end
end

-- One step through the ended runs of each status in turn, and last through the index itself.
local function advance(sweep)
  local status = require('states').ENDED[sweep.pass]
  local source = status and key('ended', status) or key('run_keys')
  local cursor, found = unpack(redis.call('ZSCAN', source, sweep.cursor, 'COUNT', SWEPT_AT_ONCE))
  for i = 1, #found, 2 do (status and index_run or forget_if_gone)(found[i]) end
  sweep.cursor = tostring(cursor)
  if sweep.cursor == '0' then sweep.pass = status and sweep.pass + 1 or nil end
  return #found
end

-- Goes through once, and again when release 0.1 has left. Returns whether there is more to do.
function run_keys.sweep()
  local sweep = decode(redis.call('HGET', key('meta'), 'key_sweep')) or { pass = 1, cursor = '0' }
  if math.abs(now - (sweep.checked_at or 0)) >= FLEET_CHECKED_EVERY then
    local has_older = require('fleet').lacking('lines') ~= nil
    if sweep.had_older and not has_older then sweep.pass, sweep.cursor = 1, '0' end
    sweep.checked_at, sweep.had_older = now, has_older
  elseif not sweep.pass then
    return false
  end
  local looked_at = 0
  while sweep.pass and looked_at < SWEPT_AT_ONCE do looked_at = looked_at + 1 + advance(sweep) end
  redis.call('HSET', key('meta'), 'key_sweep', cjson.encode(sweep))
  return sweep.pass ~= nil
end

return run_keys
