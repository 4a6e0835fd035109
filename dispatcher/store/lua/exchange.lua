-- Ends a worker's finished attempts and claims its next ones.
-- mode: settle
-- request:
--   session, pool, queues  who is asking
--   channel, call          calls on one channel are numbered, and a re-send gets the first answer
--   answered               by channel: the last call that the worker has had an answer to
--   done, tokens           runs that succeeded and at most published; their results are the first blobs
--   all_alike              true if the first blob is the result of all those, as when they return None
--   drafts, draft_counts   all that those published, for `board.publish`, and how many are whose
--   ended                  all other endings, for `endings.settle`, each with id and token
--   wanted                 how many runs to claim
--   fills                  true if that many would leave the worker with no free slot
-- answer: dead, or now, token, ids, refused, cancels, next_due, unclassified, board_head
-- attached: the claimed runs' headers, then their arguments

local session = request.session
if not sessions.is_alive(session) then return { dead = true } end

-- A failover can forget a call that was answered. Redis then believes that the worker holds runs
-- which the worker has ended, and would wait for them for ever. Recovery takes them all back.
for channel, call in pairs(request.answered) do
  if call > tonumber(redis.call('HGET', key('session', session), 'call' .. channel) or 0) then
    audit.record('writes_forgotten', { session = session, level = 'error',
      reason = 'Redis has lost writes that it had acknowledged, as in a failover' })
    sessions.take_for_dead(session)
    return { dead = true }
  end
end

local function attach_all(values)
  for i = 1, #values do reply[#reply + 1] = values[i] end
end

local receipt_field = 'receipt' .. request.channel
local last_call, last_answer, isolating = unpack(
  redis.call('HMGET', key('session', session), 'call' .. request.channel, receipt_field, 'isolating'))

if last_call and request.call <= tonumber(last_call) then
  local answer = cjson.decode(last_answer)
  answer.now = now
  if #answer.ids > 0 then
    attach_all(redis.call('HMGET', key('runs'), unpack(answer.ids)))
    attach_all(redis.call('HMGET', key('args'), unpack(answer.ids)))
  end
  return answer
end

local refused = {}

-- Frees the dispatch keys that still hold the given tokens, and returns those runs' headers.
local function release(ids, tokens)
  local dispatch, keys = key('dispatch', ''), {}
  for i = 1, #ids do keys[i] = dispatch .. ids[i] end
  local holders = redis.call('MGET', unpack(keys))
  local headers = redis.call('HMGET', key('runs'), unpack(ids))
  local owned_keys, owned_ids = {}, {}
  for i = 1, #ids do
    if holders[i] == tokens[i] then
      owned_keys[#owned_keys + 1], owned_ids[#owned_ids + 1] = keys[i], ids[i]
      if not headers[i] then endings.vanished(ids[i]) end
      if ids[i] == isolating then
        isolating = false
        redis.call('HDEL', key('session', session), 'isolating')
      end
    else
      headers[i] = false
      refused[#refused + 1] = ids[i]
    end
  end
  if #owned_ids > 0 then
    redis.call('DEL', unpack(owned_keys))
    redis.call('SREM', key('held', session), unpack(owned_ids))
  end
  return headers
end

-- Read afresh, since ending one run can change the header of another.
local function settle(ending)
  local run = runs.load(ending.id)
  if run.cancel then redis.call('SREM', key('cancels', session), ending.id) end
  endings.settle(ending.id, run, ending)
end

-- Most runs need nothing at their end but a stored result, and those are written together. They go
-- first, since ending any other run can hook one of them.
local score, results, ended, count, others = tostring(now), {}, {}, 0, {}

-- A schedule's run has an @ in its id, which tells even if its header has been damaged.
local function is_plain(id, header)
  return not (runs.is_hooked(header) or string.find(id, '@', 1, true))
end

local function succeed(id, result)
  count = count + 2
  results[count - 1], results[count] = id, result
  ended[count - 1], ended[count] = score, id
end

if request.done then
  local ids, drafts, counts = request.done, request.drafts, request.draft_counts
  local all_alike, committed, last = request.all_alike, {}, 0
  for i, header in ipairs(release(ids, request.tokens)) do
    local first, result = last + 1, all_alike and 1 or i
    if counts then last = last + counts[i] end
    if header and is_plain(ids[i], header) then
      succeed(ids[i], blob(result))
      for n = first, last do committed[#committed + 1] = n end
    elseif header then
      local own = {}
      for n = first, last do own[#own + 1] = n end
      others[#others + 1] = { id = ids[i], token = request.tokens[i], outcome = 'succeeded',
        report = result, drafts = drafts, picked = own }
    end
  end
  if committed[1] then board.publish(drafts, committed) end
end

if request.ended then
  local ids, tokens = {}, {}
  for i, ending in ipairs(request.ended) do ids[i], tokens[i] = ending.id, ending.token end
  for i, header in ipairs(release(ids, tokens)) do
    if header then others[#others + 1] = request.ended[i] end
  end
end

if count > 0 then
  redis.call('HSET', key('results'), unpack(results))
  redis.call('ZADD', key('ended', 'succeeded'), unpack(ended))
  audit.count('runs_succeeded', count / 2)
end
for _, ending in ipairs(others) do settle(ending) end

local token = session .. ':' .. request.channel .. '.' .. request.call .. ':' .. now
local claim = { ids = {} }
if request.wanted > 0 and not isolating then
  claim = claims.take(request, token, request.wanted)
end
if #claim.ids > 0 then
  attach_all(claim.headers)
  attach_all(redis.call('HMGET', key('args'), unpack(claim.ids)))
  -- A hint wakes one worker of a pool. If that fills it, what is left is for the next.
  if request.fills and #claim.ids == request.wanted and claim.next_due then lanes.hint() end
end

local answer = {
  now = now,
  token = token,
  ids = claim.ids,
  refused = refused,
  cancels = redis.call('SMEMBERS', key('cancels', session)),
  next_due = claim.next_due,
  unclassified = claim.unclassified,
  board_head = redis.call('HGET', key('meta'), 'board_head') or nil,
}
redis.call('HSET', key('session', session),
  'call' .. request.channel, request.call, receipt_field, cjson.encode(answer))
return answer
