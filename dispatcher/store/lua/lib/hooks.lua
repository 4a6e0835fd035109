-- Calls the hooks of features.lua.

local makers, tables = require('features'), {}

local function rows(name)
  tables[name] = tables[name] or makers[name]()
  return tables[name]
end

local hooks = {}

function hooks.apply_to(run)
  local all = rows('hooks')
  for i = 1, #all do
    if run[all[i].field] then return true end
  end
  return false
end

local by_moment = {}

local function rows_for(moment)
  if not by_moment[moment] then
    local all, found = rows('hooks'), {}
    for i = 1, #all do
      if all[i][moment] then found[#found + 1] = all[i] end
    end
    by_moment[moment] = found
  end
  return by_moment[moment]
end

local fields_by_kind = {}

-- Whether the run has a field whose hook at this moment is ticked in any other way than `except`.
-- A header has fewer fields than the table has rows.
local function has_other(moment, run, except)
  local fields = fields_by_kind[except]
  if not fields then
    fields = {}
    for _, hook in ipairs(rows_for(moment)) do
      if hook.field and hook[moment] ~= except then fields[hook.field] = true end
    end
    fields_by_kind[except] = fields
  end
  for name in pairs(run) do
    if fields[name] then return true end
  end
  return false
end

function hooks.has_admit(run)
  return has_other('admit', run, 'none')
end

function hooks.may_change_at_admit(run)
  return has_other('admit', run, 'saving')
end

-- Returns false, and any reason that it gives, as soon as a hook does.
function hooks.call(moment, id, run, detail)
  local found = rows_for(moment)
  for i = 1, #found do
    local hook = found[i]
    if run[hook.field] or not hook.field then
      local goes_on, reason = require(hook.module)[moment](id, run, detail)
      if goes_on == false then return false, reason end
    end
  end
  return true
end

function hooks.can_succeed_together(run)
  return not has_other('finish', run, 'together')
end

function hooks.succeed_together(ids, runs)
  for _, hook in ipairs(rows_for('finish')) do
    if hook.finish == 'together' then
      local field, its_ids, its_runs, count = hook.field, {}, {}, 0
      for n = 1, #runs do
        if runs[n][field] then
          count = count + 1
          its_ids[count], its_runs[count] = ids[n], runs[n]
        end
      end
      if count > 0 then require(hook.module).succeed(its_ids, its_runs) end
    end
  end
end

-- For a moment that is no one run's. Returns whether any hook has returned true.
function hooks.each(moment, ...)
  local any = false
  for _, hook in ipairs(rows(moment)) do any = require(hook.module)[moment](...) or any end
  return any
end

function hooks.taker(rule)
  for _, taker in ipairs(rows('takers')) do
    if rule[taker.field] then return require(taker.module).take end
  end
end

local gates

-- Why nothing may start from `place`, if so. That is a lane, or anything with a task and a queue.
function hooks.closed(place)
  if not gates then
    gates = {}
    for _, gate in ipairs(rows('gates')) do
      if redis.call('EXISTS', key(gate.key)) == 1 then gates[#gates + 1] = require(gate.module) end
    end
  end
  for _, gate in ipairs(gates) do
    local reason = gate.closed(place)
    if reason then return reason end
  end
end

function hooks.schedule(moment, s, ...)
  for _, hook in ipairs(rows('schedule_hooks')) do
    if hook[moment] and (not hook.field or s[hook.field]) then
      require(hook.module)['on_' .. moment](s, ...)
    end
  end
end

function hooks.rearm(s, from, notes)
  local kind = rows('rearming')[s.kind]
  if kind then require(kind.module).rearm(s, from, notes) end
end

function hooks.snapshot()
  local snapshot = {}
  for _, field in ipairs(rows('snapshot')) do
    snapshot[field] = redis.call('HGET', key('meta'), field) or nil
  end
  return snapshot
end

return hooks
