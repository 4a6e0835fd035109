-- Declares budgets, charges them, and holds back runs while one is spent.
-- A run's header lists the owners of the budgets that cover it, as `budgets`.

local audit = require('audit')
local holding = require('money/holding')
local spending = require('money/spending')

local budgets = {}

local function report(event, budget, fields)
  local kind, name = string.match(budget.owner, '^(%a+):(.*)$')
  fields.budget, fields.unit, fields.limit = budget.owner, budget.unit, budget.limit
  fields.task = kind == 'task' and name or nil
  audit.record(event, fields, kind == 'schedule' and require('schedules').load(name) or nil)
end

-- Audits any change. Returns until when the budget is spent, if it is.
local function review(budget)
  local balance, spent = spending.balance(budget), key('budgets_spent')
  if balance.spent_until then
    local before = tonumber(redis.call('ZSCORE', spent, budget.owner) or 0)
    redis.call('ZADD', spent, balance.spent_until, budget.owner)
    if before <= now then
      report('budget_spent', budget,
        { used = balance.used, spent_until = balance.spent_until, level = 'warning' })
    end
  elseif redis.call('ZREM', spent, budget.owner) == 1 then
    report('budget_available', budget, { used = balance.used })
  end
  return balance.spent_until
end

-- Returns the owner of the budget that is spent for longest, and until when.
function budgets.find_spent(owners)
  local worst, latest = nil, now
  for _, owner in ipairs(owners) do
    local budget = spending.budget(owner)
    local spent_until = budget and review(budget)
    if spent_until and spent_until > latest then worst, latest = owner, spent_until end
  end
  return worst, latest
end

-- `charge` is for `spending.add`, and `model` is one whose calls had no price.
function budgets.charge(owners, charge, model)
  for _, owner in ipairs(owners) do
    local budget = spending.budget(owner)
    if budget then
      spending.add(budget, charge)
      review(budget)
      if model and budget.unit == 'money' then
        report('budget_unpriced', budget, { model = model, level = 'error' })
      end
    end
  end
end

-- A run's hooks

function budgets.admit(id, run)
  holding.forget(id, run)
  local spent, spent_until = budgets.find_spent(run.budgets)
  if spent then holding.hold(id, run, spent, spent_until) end
  run.money_budget = nil
  for _, owner in ipairs(run.budgets) do
    local budget = spending.budget(owner)
    if budget and budget.unit == 'money' then run.money_budget = owner end
    -- Also if another budget holds this run, or those behind it would not hear that there is room.
    if not redis.call('ZSCORE', key('budgets_spent'), owner) then holding.call_forward(owner, 2) end
  end
  return not spent
end

budgets.finish, budgets.erase = holding.forget, holding.forget

function budgets.describe(id, run, view)
  local hold = run.over_budget
  if hold and hold.place > now and require('lanes').place(run, id) == hold.place then
    view.wait_reason = 'over the budget of the ' .. string.gsub(hold.owner, ':', ' ', 1)
  end
end

function budgets.on_describe(s, view)
  for _, owner in ipairs({ 'schedule:' .. s.id, 'task:' .. s.task }) do
    if tonumber(redis.call('ZSCORE', key('budgets_spent'), owner) or 0) > now then
      local name = string.gsub(owner, ':', ' ', 1)
      view.wait_reason = view.wait_reason or 'the budget of the ' .. name .. ' is spent'
    end
  end
end

-- Declarations

local function declare(owner, budget, is_declared)
  if not (budget or spending.budget(owner)) then return end
  redis.call(budget and is_declared and 'SADD' or 'SREM', key('budgets_declared'), owner)
  if budget then
    redis.call('HSET', key('budgets'), owner, cjson.encode(budget))
    redis.call('PEXPIRE', key('spending', owner), budget.per + 60000)
    review(spending.budget(owner))
  else
    redis.call('HDEL', key('budgets'), owner)
    redis.call('ZREM', key('budgets_spent'), owner)
  end
  holding.call_forward(owner, holding.BATCH)
end

function budgets.task_declared(task)
  declare('task:' .. task.name, task.budget, true)
end

function budgets.on_edit(s, spec)
  declare('schedule:' .. s.id, spec.budget, s.declared)
end

function budgets.on_erase(s)
  declare('schedule:' .. s.id, nil)
end

return budgets
