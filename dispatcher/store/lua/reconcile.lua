-- After Redis has forgotten some of a worker's calls, as in a failover, makes what it takes the
-- session to hold equal to what the worker has. An attempt on which they agree is left alone.
-- mode: settle
-- request: session, pool, queues, abilities, answered (as for exchange.lua), and
--   ids, tokens  the attempts that the worker has, running or not yet committed
-- answer: dead; or wait (ask again soon); or more (ask again now); or gone, the numbers of the
--   attempts that can no longer commit

local admission = require('admission')
local audit = require('audit')
local endings = require('endings')
local headers = require('headers')
local lanes = require('lanes')
local limits = require('limits')
local pools = require('pools')
local sessions = require('sessions')

local BATCH = 500
local session = request.session
local record, held = key('session', session), key('held', session)

-- Redis has then done something that the request does not reflect.
local function has_an_answer_on_its_way()
  for _, field in ipairs(redis.call('HKEYS', record)) do
    local channel = string.match(field, '^call(.*)')
    if channel and tonumber(redis.call('HGET', record, field)) > (request.answered[channel] or 0) then
      return true
    end
  end
  return false
end

-- Its ending was forgotten, so it runs again.
local function release(id)
  local _, started_at = sessions.holder(id)
  redis.call('DEL', key('dispatch', id))
  redis.call('SREM', held, id)
  redis.call('SREM', key('cancels', session), id)
  local run = headers.load(id)
  if not run then return endings.vanished(id) end
  local report = { started_at = started_at, error = 'Redis forgot how it ended, as in a failover' }
  endings.interrupt(id, run, report, now)
end

-- Its claim was forgotten, so it is claimed again under the same token, if it still can be.
local function adopt(id, token)
  local run = headers.load(id)
  local place = run and lanes.place(run, id)
  if not place or place > now or lanes.is_suspect(run) then return false end
  local rule = pools.rule_for(request, lanes.parse(lanes.name(run)))
  local partition = rule and rule.keyed and run.limit or nil
  if not rule or (rule.keyed and not partition) then return false end
  if limits.allowance(rule, run.task, partition, 1) == 0 then return false end
  if not redis.call('SET', key('dispatch', id), token, 'NX') then return false end
  lanes.remove(run, id)
  if admission.admit(id, run, rule, partition) then
    redis.call('SADD', held, id)
  else
    redis.call('DEL', key('dispatch', id))
  end
  return true
end

-- Returns whether it has finished.
local function mend()
  local has, changes = {}, 0
  for n, id in ipairs(request.ids) do has[id .. request.tokens[n]] = true end
  for _, id in ipairs(redis.call('SMEMBERS', held)) do
    if not has[id .. (redis.call('GET', key('dispatch', id)) or '')] then
      release(id)
      changes = changes + 1
      if changes == BATCH then return false end
    end
  end
  for n, id in ipairs(request.ids) do
    if redis.call('EXISTS', key('dispatch', id)) == 0 and adopt(id, request.tokens[n]) then
      changes = changes + 1
      if changes == BATCH then return false end
    end
  end
  return true
end

if not sessions.is_alive(session) then return { dead = true } end
if sessions.has_forgotten_a_call(session, request.answered) then
  if has_an_answer_on_its_way() then return { wait = true } end
  if not mend() then return { more = true } end
  for channel, call in pairs(request.answered) do redis.call('HSET', record, 'call' .. channel, call) end
  audit.record('writes_forgotten', { session = session, level = 'error',
    reason = 'Redis has lost writes that it had acknowledged, as in a failover' })
end

local gone = {}
for n, id in ipairs(request.ids) do
  if redis.call('GET', key('dispatch', id)) ~= request.tokens[n] then gone[#gone + 1] = n end
end
return { gone = gone }
