"""A scheduler. Run two: one leads, and the other stands by."""

from workers import APP
from workers.launch import become

if __name__ == "__main__":
    become("dispatcher", "scheduler", APP)
