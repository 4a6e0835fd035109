"""Makes the stack's secrets, unless they exist: `python -m workers.first_start FOLDER`.

GitHub's token cannot be made. Given SHEPHERD_TOKEN, this stores it for later starts.
"""

import os
import secrets
import sys
from pathlib import Path


def make_secrets(folder: Path) -> None:
    password = _secret(folder / "redis" / "password")
    _write(folder / "redis" / "auth.conf", f"requirepass {password}\n")
    _secret(folder / "web" / "token")
    _secret(folder / "grafana" / "password")
    _keep_shepherd_token(folder / "shepherd" / "token")


def _keep_shepherd_token(path: Path) -> None:
    if token := os.environ.get("SHEPHERD_TOKEN"):
        _write(path, token)
        print(f"Stored {path}")
    elif os.environ.get("EXPECT_SHEPHERD_TOKEN") and not path.exists():
        sys.exit(
            "SHEPHERD_TOKEN is set in your shell, but the stack takes secrets only from files. "
            "Store it once, then start again:\n  docker compose run --rm -e SHEPHERD_TOKEN secrets"
        )


def _secret(path: Path) -> str:
    if not (path.exists() and path.read_text().strip()):
        _write(path, secrets.token_hex(24))
        print(f"Made {path}")
    return path.read_text().strip()


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.new")
    draft.write_text(text)
    # Each image reads as a different user. What guards a secret is who mounts its volume.
    draft.chmod(0o644)
    draft.replace(path)


if __name__ == "__main__":
    make_secrets(Path(sys.argv[1]))
