"""An app whose password is in a file, and whose provider cannot be pickled."""

import os
import threading
from pathlib import Path

from redis.credentials import CredentialProvider

from dispatcher import Context, Dispatcher


class FromFile(CredentialProvider):
    def __init__(self):
        self._lock = threading.Lock()

    def get_credentials(self):
        with self._lock:
            return "default", Path(os.environ["PASSWORD_FILE"]).read_text()


provider = FromFile()
app = Dispatcher(credentials=provider)


@app.task(executor="process")
def remember(ctx: Context) -> int:
    ctx.store.set("pid", os.getpid())
    return ctx.store.get("pid")
