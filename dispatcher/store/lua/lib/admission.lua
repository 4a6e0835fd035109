-- What the claim of a run takes beyond its dispatch key: its hooks, and what its task's rule adds.

local headers = require('headers')
local hooks = require('hooks')
local limits = require('limits')
local pools = require('pools')
local runs = require('runs')

local admission = {}

local function add_budget(run, owner)
  run.budgets = run.budgets or {}
  for _, inherited in ipairs(run.budgets) do
    if inherited == owner then return end
  end
  table.insert(run.budgets, owner)
end

-- Returns its header, or nil if it is not to start.
function admission.admit(id, run, rule, partition)
  if rule.budget then add_budget(run, rule.budget) end
  run.expires = run.expires or rule.expires
  if not hooks.call('admit', id, run) then return nil end
  run.holds = limits.acquire(rule, run.task, partition)
  if rule.at_most_once then run.at_most_once, run.claimed_once = true, true end
  return runs.save(id, run)
end

-- As `admit`, from the header as it is stored, which is parsed and written only as far as it must be.
function admission.admit_stored(id, stored, lane, partition)
  local rule = lane.rule
  local is_changed_by_rule = rule.at_most_once or rule.budget or rule.expires
  if not (is_changed_by_rule or headers.needs_admit(stored) or runs.is_rewritten(id)) then
    local holds = limits.acquire(rule, lane.task, partition)
    return holds and runs.add_text(id, stored, 'holds', holds) or stored
  end
  local run = runs.current(id, stored)
  if not run then return nil end
  if is_changed_by_rule or pools.is_limited(rule) or hooks.may_change_at_admit(run) then
    return admission.admit(id, run, rule, partition)
  end
  return hooks.call('admit', id, run) and (runs.is_rewritten(id) and runs.save(id, run) or stored)
end

return admission
