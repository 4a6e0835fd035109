"""Everything that a program can do without the handlers' code."""

from dispatcher.client.board import BoardMixin
from dispatcher.client.ledger import LedgerMixin


class Client(BoardMixin, LedgerMixin):
    """Enqueues, publishes and steers by name. It connects on first use; `async with` closes it."""
