"""The shepherd alone, for real processes."""

from dispatcher import Dispatcher
from handlers import shepherd

app = Dispatcher()
shepherd.register(app)
