-- What a reader is told about a run.

local headers = require('headers')
local hooks = require('hooks')
local lanes = require('lanes')
local limits = require('limits')
local lines = require('lines')
local pools = require('pools')
local sessions = require('sessions')
local states = require('states')

local views = {}

-- Nothing, for a run that needs only a free worker.
local function wait_reason(id, run)
  if not lanes.place(run, id) then return lines.reason(run) end
  if (run.due_at or now) > now then return run.attempts and 'waiting to retry' or 'not due yet' end
  local lane = lanes.parse(lanes.name(run))
  local closed = hooks.closed(lane)
  if closed then return closed end
  if pools.unmet_need(lane) then return 'needs a worker that can do ' .. lane.needs end
  local rule = pools.find(pools.rule_for, lane)
  if lane.unfit and not rule then return 'needs a worker with another version of its task' end
  if rule and limits.allowance(rule, run.task, rule.keyed and run.limit or nil, 1) == 0 then
    return 'held back by its limit'
  end
end

local holders = {}

-- A session's progress is one record for all its runs, so it is decoded once for all of them.
local function holder(session)
  holders[session] = holders[session] or {
    name = (decode(redis.call('HGET', key('workers'), session)) or {}).name,
    progress = decode(redis.call('HGET', key('session', session), 'progress')) or {},
  }
  return holders[session]
end

-- Attaches the header, the arguments and the result, which for a run that is retrying is the report
-- of its last attempt. Returns the rest, and the bytes attached.
-- Arguments and values of more than `max_bytes` are left out. An error is never long.
function views.run(id, header, max_bytes)
  local run, status, ended_at = headers.parse(header), states.of(id)
  local view = { id = id, status = status, ended_at = ended_at, queue = headers.queue_of(run) }
  local session, started_at = sessions.holder(id)
  if session then
    local worker = holder(session)
    view.started_at, view.worker, view.progress = started_at, worker.name, worker.progress[id]
  end
  view.redact = headers.redacted(run.task, run.redact)
  if status == 'waiting' then view.wait_reason = wait_reason(id, run) end
  if run.hooked then hooks.call('describe', id, run, view) end
  view.is_never_due = run.due_at == lanes.NEVER or nil
  attach(header)
  local size = #header
  for _, name in ipairs({ 'args', 'results' }) do
    local is_capped = max_bytes and (name == 'args' or status == 'succeeded')
    local is_omitted = is_capped and redis.call('HSTRLEN', key(name), id) > max_bytes
    local stored = not is_omitted and redis.call('HGET', key(name), id)
    if name == 'results' and not ended_at and run.retrying then
      stored = require('retrying').last_report(id, run)
    end
    attach(stored)
    view[name .. '_omitted'], size = is_omitted or nil, size + #(stored or '')
  end
  view.args_dropped = status == 'succeeded' and redis.call('HEXISTS', key('args'), id) == 0 or nil
  return view, size
end

return views
