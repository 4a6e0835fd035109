"""What model calls use and cost: the ledger, prices and budgets."""
