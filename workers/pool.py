"""A pool of workers. `--queues`, `--concurrency` and `--processes` shape it."""

from workers import APP
from workers.launch import become

if __name__ == "__main__":
    become("dispatcher", "worker", APP)
