-- Gives artifacts to the runs that wait for them.
--
-- A publish rouses as many runs as its budget allows. For each awaited type `wait_sweeps` has how
-- far that has got, and the sweep goes on from there. So it also finds what release 0.1 publishes.

local streams = require('board/streams')

local answers = {}

local LOOKED_AT = 100
local budget = 500 -- of look-ups, in one script

local function newest_of(type_name)
  return redis.call('HGET', key('board_last'), type_name) or '0-0'
end

local function id_in(index_entry)
  local ms, sequence = string.match(index_entry, '\t(%d+)-(%d+)$')
  return string.format('%d-%d', ms, sequence)
end

-- Resolves the run's wait if it can. The caller saves the header.
function answers.look(id, run)
  local waits, wait = require('steps/waits'), run.wait
  local candidates = redis.call('ZRANGE', key('board_correlated', wait.type),
    '(' .. streams.index_entry(wait.correlation_id, wait.after), '(' .. wait.correlation_id .. '\n',
    'BYLEX', 'LIMIT', 0, LOOKED_AT)
  for _, candidate in ipairs(candidates) do
    local artifact = id_in(candidate)
    if wait.ends and streams.split(artifact) > wait.ends then return waits.resolve(id, run, 'timed_out') end
    local entry = redis.call('XRANGE', key('board', wait.type), artifact, artifact)[1]
    if entry and (decode(entry[2][6]) or {}).run_id ~= id then
      return waits.resolve(id, run, 'succeeded', artifact .. '\t' .. entry[2][8])
    end
    wait.after = artifact
  end
  -- It has published many of these itself: it is to resume at once, and look on from here.
  wait.look_again = #candidates == LOOKED_AT or nil
  if wait.ends and wait.ends <= now and not wait.look_again then waits.resolve(id, run, 'timed_out') end
end

function answers.begin(wait)
  redis.call('HSETNX', key('wait_sweeps'), wait.type, newest_of(wait.type))
end

local function rouse(index, member)
  local id = string.match(member, '\t(.*)$')
  local run = require('headers').load(id)
  local wait = run and run.wait
  if not (wait and wait.type) then return redis.call('ZREM', index, member) end
  answers.look(id, run)
  if run.wait and not wait.look_again then return require('runs').save(id, run) end
  require('steps/waits').wake(id, run, wait)
end

-- Rouses those that wait on one correlation id, from after the member `last`. If the budget runs
-- out first, returns the `last` with which to go on.
local function rouse_all(type_name, correlation_id, last)
  if budget <= 0 then return last end
  local index, wanted = key('awaiting', type_name), budget
  local members = redis.call('ZRANGE', index, '(' .. (last ~= '' and last or correlation_id .. '\t'),
    '(' .. correlation_id .. '\n', 'BYLEX', 'LIMIT', 0, wanted)
  budget = budget - math.max(#members, 1)
  for _, member in ipairs(members) do rouse(index, member) end
  return #members == wanted and members[wanted] or nil
end

-- The last waiter takes the type's position away with it.
local function move_sweep(type_name, position)
  if redis.call('EXISTS', key('awaiting', type_name)) == 1 then
    redis.call('HSET', key('wait_sweeps'), type_name, position)
  else
    redis.call('HDEL', key('wait_sweeps'), type_name)
  end
end

-- `before` was the type's newest id until this script, `newest` is now, and `index` has a score and
-- an index entry for each artifact between them.
function answers.published(type_name, before, newest, index)
  local swept = redis.call('HGET', key('wait_sweeps'), type_name)
  if not swept then return end
  for i = 2, #index, 2 do
    if rouse_all(type_name, string.match(index[i], '^(.*)\t'), '') then return end
  end
  if swept == before then move_sweep(type_name, newest) end
end

-- `position` is the last id that is done, and perhaps how far the next has got. Returns whether
-- there is more.
function answers.sweep(type_name, position)
  local done, last = string.match(position, '^([%d-]+)\t?(.*)$')
  if done == newest_of(type_name) then return false end
  if budget <= 0 then return true end
  local entries, more = streams.range('XRANGE', key('board', type_name), '(' .. done, '+', budget)
  for _, entry in ipairs(entries) do
    last = rouse_all(type_name, entry[2][4], last)
    if last then
      move_sweep(type_name, done .. '\t' .. last)
      return true
    end
    done, last = entry[1], ''
  end
  move_sweep(type_name, done)
  return more
end

return answers
