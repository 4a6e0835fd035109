-- Ends a worker's finished attempts and claims its next ones.
-- mode: settle
-- request:
--   session, pool, queues, abilities  who is asking
--   channel, call   calls on one channel are numbered, and a re-send gets the first answer
--   answered        by channel: the last call that the worker has had an answer to
--   done, tokens    the runs whose attempts have finished; their reports are the first blobs
--   all_alike       true if the first blob is the report of them all, as when they return None
--   details         for each that is more than a success: n (its number), outcome, delay, notes
--   writes          what they have written; see lib/writes.lua
--   wanted          how many runs to claim
--   processes       how many of them may be of tasks that need a process
--   fills           true if that many would leave the worker with no room
-- answer: dead, or now, token, ids, refused, cancels, next_due, unclassified, snapshot
-- attached: the claimed runs' headers, then their arguments

local sessions = require('sessions')

local session = request.session
local record, call_field, receipt_field =
  key('session', session), 'call' .. request.channel, 'receipt' .. request.channel

-- A failover can forget a call that was answered. Redis then believes that the worker holds runs
-- which the worker has ended, and would wait for them for ever. Recovery takes them all back.
local function has_forgotten_a_call()
  for channel, call in pairs(request.answered) do
    if call > tonumber(redis.call('HGET', record, 'call' .. channel) or 0) then return true end
  end
  return false
end

local function attach_all(values)
  for i = 1, #values do attach(values[i]) end
end

local function attach_runs(ids, stored_headers)
  if #ids == 0 then return end
  attach_all(stored_headers or redis.call('HMGET', key('runs'), unpack(ids)))
  attach_all(redis.call('HMGET', key('args'), unpack(ids)))
end

if not sessions.is_alive(session) then return { dead = true } end
if has_forgotten_a_call() then
  require('audit').record('writes_forgotten', { session = session, level = 'error',
    reason = 'Redis has lost writes that it had acknowledged, as in a failover' })
  sessions.take_for_dead(session)
  return { dead = true }
end

local last_call, last_answer, isolating =
  unpack(redis.call('HMGET', record, call_field, receipt_field, 'isolating'))
if last_call and request.call <= tonumber(last_call) then
  local answer = cjson.decode(last_answer)
  answer.now = now
  attach_runs(answer.ids)
  return answer
end

local refused = request.done and require('commits').commit_all() or {}

if isolating and redis.call('SISMEMBER', key('held', session), isolating) == 0 then
  isolating = false
  redis.call('HDEL', record, 'isolating')
end

local token, claim = sessions.new_token(session, request.channel, request.call), { ids = {} }
if request.wanted > 0 and not isolating then
  claim = require('claims').take(request, token, request.wanted)
  -- A hint wakes one worker of a pool. If that fills it, what is left is for the next.
  if request.fills and #claim.ids == request.wanted and claim.next_due then
    require('hints').to_workers()
  end
end
attach_runs(claim.ids, claim.headers)

local answer = {
  now = now,
  token = token,
  ids = claim.ids,
  refused = refused,
  cancels = redis.call('SMEMBERS', key('cancels', session)),
  next_due = claim.next_due,
  unclassified = claim.unclassified,
  snapshot = claim.ids[1] and require('hooks').snapshot(),
}
redis.call('HSET', record, call_field, request.call, receipt_field, cjson.encode(answer))
return answer
