"""The HTTP API, the dashboard and the metrics of the whole fleet."""

from workers.launch import become

if __name__ == "__main__":
    become("dispatcher", "web")
