-- Children that their parents wait for.
--
-- `awaited:PARENT` has, by child, the fields of the parent's record that are to get its ending, and
-- under '' how many more bytes that record may take. A child's header has `awaited`. It tells its
-- parent, and those in `joiners:CHILD`: runs that found their child's key taken by it.

local headers = require('headers')
local record = require('steps/record')
local runs = require('runs')
local states = require('states')
local waits = require('steps/waits')

local calls = {}

local ANCESTORS_LOOKED_AT, MOST_IN_A_COMMAND = 200, 1000
local TRIMMED = '{"error":"its key is still taken, but its record is past its retention"}'
local budget = 200 -- of children to cancel and joiners to tell, in one script
local is_working = false

local function awaits(parent, child)
  return redis.call('HEXISTS', key('awaited', parent), child) == 1
end

-- The run, and those that cannot go on before it has ended.
function calls.ancestors(id)
  local found, queue, at = { [id] = true }, { id }, 1
  while queue[at] and at <= ANCESTORS_LOOKED_AT do
    local child = queue[at]
    local parents = redis.call('SRANDMEMBER', key('joiners', child), ANCESTORS_LOOKED_AT)
    parents[#parents + 1] = (headers.load(child) or {}).parent
    for _, parent in ipairs(parents) do
      if not found[parent] and awaits(parent, child) then found[parent], queue[#queue + 1] = true, parent end
    end
    at = at + 1
  end
  return found
end

-- Returns { held, holder } if a child could start only after the run `id` has ended.
function calls.find_deadlock(id, specs)
  local ancestors
  for _, spec in ipairs(specs) do
    local blockers = {}
    require('hooks').call('blockers', nil, spec, blockers)
    for holder, held in pairs(blockers) do
      ancestors = ancestors or calls.ancestors(id)
      if ancestors[holder] then return { held = held, holder = holder } end
    end
  end
end

-- Copies the child's ending, since its own record can be trimmed long before the parent reads it.
local function copy_ending(parent, child, status, report)
  local awaited = key('awaited', parent)
  local fields = decode(redis.call('HGET', awaited, child))
  if not fields then return false end
  for _, field in ipairs(fields) do
    local fits = redis.call('HINCRBY', awaited, '', -#report) >= 0
    local ending = fits and status .. '\t' .. child .. '\t' .. report or 'too_large\t' .. child .. '\t{}'
    redis.call('HSET', record.values(parent), field, ending)
  end
  redis.call('HDEL', awaited, child)
  return true
end

-- Resolves the run's wait if all its children have ended. The caller saves the header.
function calls.look(id, run)
  if redis.call('HLEN', key('awaited', id)) > 1 then return end
  redis.call('DEL', key('awaited', id))
  waits.resolve(id, run, run.wait.failed and 'failed' or 'succeeded', run.wait.count)
end

local function tell(parent, child, status, report)
  if not copy_ending(parent, child, status, report) then return end
  if status == 'succeeded' and redis.call('HLEN', key('awaited', parent)) > 1 then return end
  local run = headers.load(parent)
  local wait = run and run.wait
  if not wait then return redis.call('UNLINK', key('awaited', parent)) end
  wait.failed = wait.failed or status ~= 'succeeded' or nil
  calls.look(parent, run)
  if run.wait then runs.save(parent, run) else waits.wake(parent, run, wait) end
end

-- Returns nothing for a run that has not ended.
local function ending_of(id)
  if not runs.exists(id) then return 'lost', TRIMMED end
  if states.has_ended(id) then return states.of(id), redis.call('HGET', key('results'), id) end
end

local function join(id, wait, holder)
  local status, report = ending_of(holder)
  if status then
    wait.failed = wait.failed or status ~= 'succeeded' or nil
    return copy_ending(id, holder, status, report)
  end
  local run = headers.load(holder)
  run.awaited = true
  runs.save(holder, run)
  redis.call('SADD', key('joiners', holder), id)
end

-- `asked` has `children` (specs for `runs.create_from_request`), the `places` of them all in the
-- parent's list, and the `room` that is left in its record.
function calls.begin(id, wait, asked)
  local awaited, n = key('awaited', id), 0
  redis.call('HSET', awaited, '', asked.room)
  for _, spec in ipairs(asked.children) do
    local holder = runs.create_from_request(spec)
    for _, child in ipairs(spec.ids) do
      n = n + 1
      local fields = holder and decode(redis.call('HGET', awaited, holder)) or {}
      fields[#fields + 1] = wait.field .. '#' .. asked.places[n]
      redis.call('HSET', awaited, holder or child, cjson.encode(fields))
    end
    if holder then join(id, wait, holder) end
  end
end

local function let_go(child, parent)
  redis.call('SREM', key('joiners', child), parent)
  local run = headers.load(child)
  -- After a retry by hand the parent may be waiting for it again.
  if run and run.parent == parent and not awaits(parent, child) then
    require('endings').cancel(child, run, 'its parent no longer waits for it')
  end
end

local function tell_joiners(child)
  local status, report = ending_of(child)
  if not status then return end
  while budget > 0 do
    local parent = redis.call('SPOP', key('joiners', child))
    if not parent then return end
    budget = budget - 1
    tell(parent, child, status, report)
  end
  redis.call('RPUSH', key('wait_work'), child)
end

-- Does what `wait_work` lists: a child whose joiners are to be told, or a child and the parent that
-- has let it go. Cancelling one can list more. Returns whether there may be any left.
function calls.work()
  if is_working then return true end
  is_working = true
  while budget > 0 do
    local item = redis.call('LPOP', key('wait_work'))
    if not item then break end
    local child, parent = string.match(item, '^(.-)\t(.*)$')
    if child then let_go(child, parent) else tell_joiners(item) end
    budget = budget - 1
  end
  is_working = false
  return budget <= 0
end

function calls.abandon(id)
  local items = {}
  for _, child in ipairs(redis.call('HKEYS', key('awaited', id))) do
    if child ~= '' then items[#items + 1] = child .. '\t' .. id end
  end
  redis.call('UNLINK', key('awaited', id))
  for first = 1, #items, MOST_IN_A_COMMAND do
    local last = math.min(first + MOST_IN_A_COMMAND - 1, #items)
    redis.call('RPUSH', key('wait_work'), unpack(items, first, last))
  end
  calls.work()
end

function calls.finish(id, run, ending)
  run.awaited = nil
  if run.parent then tell(run.parent, id, ending.status, ending.report) end
  if redis.call('EXISTS', key('joiners', id)) == 1 then tell_joiners(id) end
end

return calls
