"""Puts the handlers, agents and schedules together."""

from pathlib import Path

from dispatcher import Dispatcher
from handlers import files, host
from handlers.shepherd import add_shepherd

app = Dispatcher()

host.register(app)
files.register(app)
add_shepherd(app)
app.load(Path(__file__).with_name("tasks.yaml"))
