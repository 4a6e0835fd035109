"""The app that worker processes run. It writes each execution to the file `EVIDENCE`."""

import os
from pathlib import Path

from dispatcher import Dispatcher

app = Dispatcher()


@app.task
def note(ctx, number: int):
    with Path(os.environ["EVIDENCE"]).open("a") as file:
        file.write(f"{number} {ctx.run_id}\n")
