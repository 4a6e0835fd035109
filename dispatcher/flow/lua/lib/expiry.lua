-- Ends a run that has not first started `expires` after it was due. The claim has the last word, and
-- the `expiry` index lets a run end while nothing claims it.

local audit = require('audit')
local endings = require('endings')
local headers = require('headers')
local states = require('states')

local expiry = {}

local BATCH = 500

local function is_expired(run)
  return run.expires_at and now >= run.expires_at and not states.has_started(run)
end

function expiry.store(ids, run)
  if states.has_started(run) then return end
  run.expires_at = run.expires_at or math.max(run.due_at or now, now) + run.expires
  local score, entries = tostring(run.expires_at), {}
  for i, id in ipairs(ids) do entries[2 * i - 1], entries[2 * i] = score, id end
  redis.call('ZADD', key('expiry'), unpack(entries))
end

function expiry.admit(id, run)
  if not run.expires_at then -- it has `expires` from the worker's rule
    run.expires_at = (run.due_at or run.enqueued_at) + run.expires
    expiry.store({ id }, run)
  end
  if not is_expired(run) or states.has_ended(id) then return true end
  audit.count('runs_expired')
  endings.without_attempt('drop', id, run, 'expired')
  return false
end

function expiry.confirm(_, run)
  return not is_expired(run)
end

-- One that is handed back has still not started.
function expiry.requeue(id, run)
  expiry.store({ id }, run)
end

function expiry.revive(id, run)
  run.expires_at = nil
  expiry.store({ id }, run)
end

function expiry.erase(id)
  redis.call('ZREM', key('expiry'), id)
end

expiry.finish = expiry.erase

function expiry.succeed(ids)
  redis.call('ZREM', key('expiry'), unpack(ids))
end

function expiry.sweep()
  local ids = redis.call('ZRANGE', key('expiry'), '-inf', now, 'BYSCORE', 'LIMIT', 0, BATCH)
  if not ids[1] then return false end
  redis.call('ZREMRANGEBYRANK', key('expiry'), 0, #ids - 1)
  for _, id in ipairs(ids) do
    local run = headers.load(id)
    if run and is_expired(run) and states.of(id) == 'waiting' then
      audit.count('runs_expired')
      endings.cancel(id, run, 'expired')
    end
  end
  return #ids == BATCH
end

return expiry
