from dispatcher import Dispatcher

app = Dispatcher()
