-- Commits the finished attempts of an exchange. See exchange.lua for the request.

local audit = require('audit')
local headers = require('headers')

local commits = {}

local function report_of(n)
  return blob(request.all_alike and 1 or n)
end

local function commit_writes(attempts, succeeded)
  if request.writes then require('writes').commit(attempts, succeeded) end
end

-- The fence: frees the dispatch keys that still hold their attempts' tokens. Returns the numbers of
-- those attempts, and the ids of the others, of which nothing is kept.
local function fence(ids, tokens)
  local dispatch, keys = key('dispatch', ''), {}
  for n = 1, #ids do keys[n] = dispatch .. ids[n] end
  local holders = redis.call('MGET', unpack(keys))
  local accepted, refused, freed_keys, freed_ids, count = {}, {}, {}, {}, 0
  for n = 1, #ids do
    if holders[n] == tokens[n] then
      count = count + 1
      accepted[count], freed_keys[count], freed_ids[count] = n, keys[n], ids[n]
    else
      refused[#refused + 1] = ids[n]
    end
  end
  if count > 0 then
    redis.call('DEL', unpack(freed_keys))
    redis.call('SREM', key('held', request.session), unpack(freed_ids))
  end
  return accepted, refused
end

local function commit_one(n, reported)
  local endings, id = require('endings'), request.done[n]
  -- Read afresh, since ending one run can change the header of another.
  local run = headers.load(id)
  if not run then return endings.vanished(id) end
  if run.cancel then redis.call('SREM', key('cancels', request.session), id) end
  reported.token, reported.report = request.tokens[n], report_of(n)
  commit_writes({ n }, reported.outcome == 'succeeded' and not run.cancel)
  endings.settle(id, run, reported)
end

-- The one shortcut in a run's life. For a success that no hook applies to, `commit_one` would only
-- commit the writes and store the result, so this does that for all of them at once, without parsing
-- a header. Returns the attempts that it has left.
local function commit_plain_successes(attempts, details)
  local ids, stored = request.done, redis.call('HMGET', key('runs'), unpack(request.done))
  local score, plain, others, results, ended = tostring(now), {}, {}, {}, {}
  for _, n in ipairs(attempts) do
    local id = ids[n]
    -- A schedule's run has an @ in its id, which tells even if its header has been damaged.
    if details[n] or not stored[n] or headers.is_hooked(stored[n]) or string.find(id, '@', 1, true) then
      others[#others + 1] = n
    else
      local count = #plain + 1
      plain[count] = n
      results[2 * count - 1], results[2 * count] = id, report_of(n)
      ended[2 * count - 1], ended[2 * count] = score, id
    end
  end
  if plain[1] then
    commit_writes(plain, true)
    redis.call('HSET', key('results'), unpack(results))
    redis.call('ZADD', key('ended', 'succeeded'), unpack(ended))
    audit.count('runs_succeeded', #plain)
  end
  return others
end

-- Returns the ids of the attempts that were refused.
function commits.commit_all()
  local details = {}
  for _, reported in ipairs(request.details or {}) do details[reported.n] = reported end
  local accepted, refused = fence(request.done, request.tokens)
  -- The plain ones go first, since ending any other run can hook one of them.
  for _, n in ipairs(commit_plain_successes(accepted, details)) do
    commit_one(n, details[n] or { outcome = 'succeeded' })
  end
  return refused
end

return commits
