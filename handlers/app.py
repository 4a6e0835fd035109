"""Puts the handlers, agents and schedules together."""

from pathlib import Path

from dispatcher import Dispatcher
from handlers import files, host, shepherd

app = Dispatcher()

host.register(app)
files.register(app)
shepherd.register(app)
app.load(Path(__file__).with_name("tasks.yaml"))
