-- Commits the finished attempts of an exchange. See exchange.lua for the request.

local audit = require('audit')
local headers = require('headers')
local hooks = require('hooks')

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
  local accepted, refused, freed, count = {}, {}, {}, 0
  for n = 1, #ids do
    if holders[n] == tokens[n] then
      count = count + 1
      accepted[count], keys[count], freed[count] = n, keys[n], ids[n]
    else
      refused[#refused + 1] = ids[n]
    end
  end
  if count > 0 then
    redis.call('DEL', unpack(keys, 1, count))
    redis.call('SREM', key('held', request.session), unpack(freed))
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

-- `run` is its header, if that is hooked.
local function can_go_together(id, run)
  -- A schedule's run has an @ in its id, which tells even if its header has been damaged. What such
  -- a run writes can hook another.
  if string.find(id, '@', 1, true) and (request.writes or not (run and run.schedule)) then return false end
  return not run or (not run.cancel and hooks.can_succeed_together(run))
end

-- The one shortcut in a run's life. For a success, `commit_one` would commit the writes, store the
-- result and call the hooks. This does each of those for all at once, if their hooks allow it, and
-- parses no header that has none. Returns the attempts that it has left.
local function commit_successes_together(attempts, details)
  local ids, stored = request.done, redis.call('HMGET', key('runs'), unpack(request.done))
  local score, together, others, results, ended = tostring(now), {}, {}, {}, {}
  local hooked_ids, hooked_runs = {}, {}
  for _, n in ipairs(attempts) do
    local id = ids[n]
    local is_alone = details[n] or not stored[n]
    local run = not is_alone and headers.is_hooked(stored[n]) and headers.parse(stored[n])
    if is_alone or not can_go_together(id, run) then
      others[#others + 1] = n
    else
      local count = #together + 1
      together[count] = n
      results[2 * count - 1], results[2 * count] = id, report_of(n)
      ended[2 * count - 1], ended[2 * count] = score, id
      if run then hooked_ids[#hooked_ids + 1], hooked_runs[#hooked_ids + 1] = id, run end
    end
  end
  if together[1] then
    commit_writes(together, true)
    redis.call('HSET', key('results'), unpack(results))
    redis.call('ZADD', key('ended', 'succeeded'), unpack(ended))
    audit.count('runs_succeeded', #together)
    if hooked_ids[1] then hooks.succeed_together(hooked_ids, hooked_runs) end
  end
  return others
end

-- Returns the ids of the attempts that were refused.
function commits.commit_all()
  local details = {}
  for _, reported in ipairs(request.details or {}) do details[reported.n] = reported end
  local accepted, refused = fence(request.done, request.tokens)
  -- Those go first, since ending any other run can hook one of them.
  for _, n in ipairs(commit_successes_together(accepted, details)) do
    commit_one(n, details[n] or { outcome = 'succeeded' })
  end
  return refused
end

return commits
