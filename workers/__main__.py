"""Any `dispatcher` command against the stack: `python -m workers status`."""

from workers.launch import become

if __name__ == "__main__":
    become("dispatcher")
