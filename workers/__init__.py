"""The entry points of the processes that run the app in `handlers/`.

Each is the `dispatcher` or `arq` command with the stack's secrets, and passes its own flags on.
"""

APP = "handlers.app:app"
