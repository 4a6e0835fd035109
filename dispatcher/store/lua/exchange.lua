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
--   in_stream       true if runs to classify keep coming as fast as it classifies them
--   growing         the tasks that add to Redis's memory; given only when that is to be looked at
-- answer: dead; or forgotten (nothing was done: call reconcile.lua, then repeat the call); or now,
--   token, ids, refused, cancels, snapshot, full, and next_due, unclassified and aside (lib/taking.lua);
--   for a re-send also outdated, the ids that are to be handed back unstarted
-- attached: the claimed runs' headers, then their arguments

local sessions = require('sessions')

local session = request.session
local record, call_field, receipt_field =
  key('session', session), 'call' .. request.channel, 'receipt' .. request.channel

local function attach_all(values)
  local before = #reply
  for i = 1, #values do reply[before + i] = values[i] end
end

local function attach_runs(ids, stored_headers)
  if #ids == 0 then return end
  attach_all(stored_headers or redis.call('HMGET', key('runs'), unpack(ids)))
  attach_all(redis.call('HMGET', key('args'), unpack(ids)))
end

if not sessions.is_alive(session) then return { dead = true } end

local last_call, last_answer, isolating =
  unpack(redis.call('HMGET', record, call_field, receipt_field, 'isolating'))
if last_call and request.call <= tonumber(last_call) then
  local answer = decode(last_answer) or { ids = {} }
  answer.now, answer.outdated = now, require('claims').find_outdated(answer.ids)
  attach_runs(answer.ids)
  return answer
end
if sessions.has_forgotten_a_call(session, request.answered) then return { forgotten = true } end

local refused = request.done and require('commits').commit_all() or {}

if isolating and redis.call('EXISTS', key('held', session)) == 0 then
  isolating = false
  redis.call('HDEL', record, 'isolating')
end

local is_full = request.growing and require('memory').is_full()
local token, claim = sessions.new_token(session, request.channel, request.call), { ids = {} }
if isolating then
  claim.aside = true
elseif request.wanted > 0 then
  claim = require('claims').take(request, token, is_full)
end
-- A hint wakes one worker of a pool. If that can take no more, what is left is for the next.
local is_filled = request.fills and #claim.ids == request.wanted and claim.next_due
if request.wanted > 0 and (is_filled or claim.aside) then require('hints').to_workers() end
attach_runs(claim.ids, claim.headers)

local answer = cjson.encode({
  now = now,
  token = token,
  ids = claim.ids,
  refused = refused,
  cancels = redis.call('SMEMBERS', key('cancels', session)),
  next_due = claim.next_due,
  unclassified = claim.unclassified,
  aside = claim.aside,
  full = is_full,
  snapshot = claim.ids[1] and require('hooks').snapshot(),
})
redis.call('HSET', record, call_field, request.call, receipt_field, answer)
return answer
