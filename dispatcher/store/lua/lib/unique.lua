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

function unique.finish(id, run, ending)
  local name = field(run)
  if redis.call('HGET', key('unique'), name) ~= id then return end
  -- A claimed at-most-once run may have had its effect, however it ended.
  if (ending.status == 'succeeded' or run.claimed_once) and run.key_until > now then
    redis.call('ZADD', key('unique_expiry'), run.key_until, name)
  else
    redis.call('HDEL', key('unique'), name)
  end
end

return unique
