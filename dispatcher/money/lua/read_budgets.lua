-- Describes budgets, each with what has been spent in its window.
-- mode: read
-- request: limit, and one of: owners; cursor (a scan of all); neither, for those that the app
--   declares and those that are spent
-- answer: budgets { owner, unit, limit, per, used, uncounted, spent_until, held, declared }, cursor

local holding = require('money/holding')
local spending = require('money/spending')

local owners, cursor = request.owners, '0'
if request.cursor then
  local page = redis.call('HSCAN', key('budgets'), request.cursor, 'COUNT', request.limit)
  owners, cursor = {}, tostring(page[1])
  for i = 1, #page[2], 2 do owners[#owners + 1] = page[2][i] end
elseif not owners then
  owners = redis.call('ZRANGE', key('budgets_spent'), now + 1, '+inf', 'BYSCORE', 'LIMIT', 0, request.limit)
  for _, owner in ipairs(redis.call('SRANDMEMBER', key('budgets_declared'), request.limit)) do
    owners[#owners + 1] = owner
  end
end

local found = {}
for _, owner in ipairs(owners) do
  local budget = spending.budget(owner)
  if budget then
    for name, value in pairs(spending.balance(budget)) do budget[name] = value end
    budget.held = holding.count(owner)
    budget.declared = redis.call('SISMEMBER', key('budgets_declared'), owner) == 1
    found[#found + 1] = budget
  end
end
return { budgets = found, cursor = cursor }
