"""Publishing and reading artifacts."""

from dispatcher.client.base import BaseClient


class BoardMixin(BaseClient):
    pass
