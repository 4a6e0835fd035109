"""Puts the handlers, agents and schedules together."""

from importlib.util import find_spec
from pathlib import Path

from dispatcher import Dispatcher
from handlers import files, host, monitoring, shepherd

app = Dispatcher()

host.register(app)
files.register(app)
monitoring.register(app)
shepherd.register(app)
if find_spec("arq"):  # the compose stack has it, and a stock arq worker to run this
    app.arq_task("measure_folder")
app.load(Path(__file__).with_name("tasks.yaml"))
