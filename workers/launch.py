"""Hands the process over to a command, with the stack's secrets in its environment.

Secrets stay in files until here, so that neither the compose file nor `docker inspect` shows one.
"""

import os
import sys
from pathlib import Path
from typing import NoReturn
from urllib.parse import quote, urlsplit


def become(module: str, *arguments: str) -> NoReturn:
    """Replace this process, so that signals reach the command itself."""
    environment = dict(os.environ)
    if password := _read_secret("REDIS_PASSWORD_FILE"):
        if not (url := environment.get("DISPATCHER_URL")):
            sys.exit("REDIS_PASSWORD_FILE is set, so set DISPATCHER_URL too.")
        environment["DISPATCHER_URL"] = _with_password(url, password)
    if token := _read_secret("WEB_TOKEN_FILE"):
        environment["DISPATCHER_TOKEN"] = token
    # Only a stack whose shepherd has been given a token has that file.
    if os.path.exists(environment.get("SHEPHERD_TOKEN_FILE", "")):
        environment["SHEPHERD_TOKEN"] = _read_secret("SHEPHERD_TOKEN_FILE") or ""
    command = [sys.executable, "-m", module, *arguments, *sys.argv[1:]]
    os.execve(sys.executable, command, environment)


def _read_secret(variable: str) -> str | None:
    if not (path := os.environ.get(variable)):
        return None
    try:
        secret = Path(path).read_text().strip()
    except OSError as error:
        sys.exit(f"Cannot read {variable}, {path}: {error.strerror}. Run the `secrets` service.")
    return secret or sys.exit(f"{variable}, {path}, is empty. Run the `secrets` service.")


def _with_password(url: str, password: str) -> str:
    parts = urlsplit(url)
    login = f"{parts.username or ''}:{quote(password, safe='')}"
    return parts._replace(netloc=f"{login}@{parts.netloc.rpartition('@')[2]}").geturl()
