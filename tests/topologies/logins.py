"""A password that can be changed, on both sides."""

import threading

from redis.credentials import CredentialProvider


class Vault(CredentialProvider):
    def __init__(self, password):
        self.answer = (password,)
        self.threads = set()

    def get_credentials(self):
        self.threads.add(threading.current_thread())
        if isinstance(self.answer, Exception):
            raise self.answer
        return self.answer


def change_password(server, password):
    """And drop the connections that the old one had opened."""
    with server.client() as client:
        client.config_set("requirepass", password)
        client.client_kill_filter(_type="normal")
    server.config["requirepass"] = password
