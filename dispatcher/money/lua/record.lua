-- Counts the usage of attempts that may still be running. It is not fenced: a call has been paid
-- for, whoever has the run now.
-- mode: settle
-- request: items, each a statement (see lib/ledger.lua); and perhaps budgets, to check afterwards
-- answer: spent, the owner of one of those

local ledger = require('money/ledger')

for _, statement in ipairs(request.items) do ledger.record(statement) end
return { spent = request.budgets and (require('money/budgets').find_spent(request.budgets)) }
