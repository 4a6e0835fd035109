"""Reading the token ledger."""

from dispatcher.client.base import BaseClient


class LedgerMixin(BaseClient):
    pass
