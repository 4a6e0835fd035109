-- Adds an attempt's token usage to the ledger.

function ledger.commit(usage)
end
