-- Deduplication keys. A key has no deadline while its run is unfinished.

local aliases = require('aliases')

local unique = {}

local function field(run)
  return run.task .. '\t' .. run.key
end

local function holder_of(name, run, id)
  local holder = redis.call('HGET', key('unique'), name)
  if not holder or holder == id then return nil end
  local deadline = tonumber(redis.call('ZSCORE', key('unique_expiry'), name) or '')
  -- A child is made in the commit that ends its parent, which may give up the key by ending.
  if holder == run.parent and not deadline and redis.call('EXISTS', key('dispatch', holder)) == 0 then
    deadline = (require('headers').load(holder) or {}).key_until
  end
  return (not deadline or deadline > now) and holder or nil
end

-- The run other than `id` that has the key, perhaps under another name of the task.
function unique.holder(run, id, known_aliases)
  for _, task in ipairs(aliases.names(run.task, known_aliases)) do
    local holder = holder_of(task .. '\t' .. run.key, run, id)
    if holder then return holder end
  end
end

-- Gives the key to `id`, or returns its holder.
function unique.take(run, id, known_aliases)
  local holder = unique.holder(run, id, known_aliases)
  if holder then return holder end
  if redis.call('HSET', key('unique'), field(run), id) == 0 then
    redis.call('ZREM', key('unique_expiry'), field(run))
  end
end

-- Takes the key from whichever run has it.
function unique.free(run, known_aliases)
  for _, task in ipairs(aliases.names(run.task, known_aliases)) do
    redis.call('HDEL', key('unique'), task .. '\t' .. run.key)
    redis.call('ZREM', key('unique_expiry'), task .. '\t' .. run.key)
  end
end

-- A run's hooks

function unique.offer(ids, run, given)
  local holder = unique.take(run, ids[1], given.aliases)
  if holder then require('audit').count('duplicate_refused') end
  return not holder, holder
end

function unique.blockers(_, spec, found)
  local holder = spec.ids and unique.holder(spec, spec.ids[1], spec.aliases)
  if not holder then return end
  found[holder] = 'key ' .. cjson.encode(spec.key)
  local run = require('headers').load(holder)
  if run then require('hooks').call('blockers', nil, run, found) end
end

local function tell_successor(id, run)
  local successor = unique.holder(run, id)
  local other = successor and require('headers').load(successor)
  if other then require('hooks').call('outlive', successor, other, id) end
end

function unique.finish(id, run, ending)
  local name = field(run)
  if redis.call('HGET', key('unique'), name) ~= id then return tell_successor(id, run) end
  -- A claimed at-most-once run may have had its effect, however it ended.
  if (ending.status == 'succeeded' or run.claimed_once) and run.key_until > now then
    redis.call('ZADD', key('unique_expiry'), run.key_until, name)
  else
    redis.call('HDEL', key('unique'), name)
  end
end

function unique.succeed(ids, runs)
  local names, kept, freed = {}, {}, {}
  for n, run in ipairs(runs) do names[n] = field(run) end
  for n, holder in ipairs(redis.call('HMGET', key('unique'), unpack(names))) do
    if holder ~= ids[n] then
      tell_successor(ids[n], runs[n])
    elseif runs[n].key_until > now then
      kept[#kept + 1], kept[#kept + 2] = string.format('%d', runs[n].key_until), names[n]
    else
      freed[#freed + 1] = names[n]
    end
  end
  if kept[1] then redis.call('ZADD', key('unique_expiry'), unpack(kept)) end
  if freed[1] then redis.call('HDEL', key('unique'), unpack(freed)) end
end

return unique
