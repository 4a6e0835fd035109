-- Calls the hooks of features.lua.

local features = require('features')

local hooks = {}

function hooks.apply_to(run)
  for _, hook in ipairs(features.hooks) do
    if hook.field and run[hook.field] then return true end
  end
  return false
end

local by_moment = {}

local function rows_for(moment)
  local rows = {}
  for _, hook in ipairs(features.hooks) do
    if hook[moment] then rows[#rows + 1] = hook end
  end
  by_moment[moment] = rows
  return rows
end

-- Returns false, and any reason that it gives, as soon as a hook does.
function hooks.call(moment, id, run, detail)
  local rows = by_moment[moment] or rows_for(moment)
  for i = 1, #rows do
    local hook = rows[i]
    if run[hook.field] or not hook.field then
      local goes_on, reason = require(hook.module)[moment](id, run, detail)
      if goes_on == false then return false, reason end
    end
  end
  return true
end

-- For a moment that is no one run's. Returns whether any hook has returned true.
function hooks.each(moment, ...)
  local any = false
  for _, hook in ipairs(features[moment]) do any = require(hook.module)[moment](...) or any end
  return any
end

function hooks.taker(rule)
  for _, taker in ipairs(features.takers) do
    if rule[taker.field] then return require(taker.module).take end
  end
end

local gates

-- Why nothing may start from `place`, if so. That is a lane, or anything with a task and a queue.
function hooks.closed(place)
  if not gates then
    gates = {}
    for _, gate in ipairs(features.gates) do
      if redis.call('EXISTS', key(gate.key)) == 1 then gates[#gates + 1] = require(gate.module) end
    end
  end
  for _, gate in ipairs(gates) do
    local reason = gate.closed(place)
    if reason then return reason end
  end
end

function hooks.schedule(moment, s, ...)
  for _, hook in ipairs(features.schedule_hooks) do
    if hook[moment] and (not hook.field or s[hook.field]) then
      require(hook.module)['on_' .. moment](s, ...)
    end
  end
end

function hooks.rearm(s, from, notes)
  local kind = features.rearming[s.kind]
  if kind then require(kind.module).rearm(s, from, notes) end
end

function hooks.snapshot()
  local snapshot = {}
  for _, field in ipairs(features.snapshot) do
    snapshot[field] = redis.call('HGET', key('meta'), field) or nil
  end
  return snapshot
end

return hooks
