"""A task file's text, however it was saved."""

import json
import re
from pathlib import Path

from dispatcher.declare.taskfile.problems import Unreadable

MAX_BYTES = 2 * 1024 * 1024


def read_source(path: Path) -> str:
    """The file's text, with Unix line ends and no byte order mark."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise Unreadable(
            0, f"Cannot read {path.absolute()}: {error.strerror}. Check the path."
        ) from None
    if len(data) > MAX_BYTES:
        raise Unreadable(
            0, "The file is over 2 MiB. Split it, or make the schedules with app.schedules.put."
        )
    try:
        # YAML tells UTF-8, -16 and -32 apart by the same rules as JSON.
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        # Guessing among the 8-bit encodings would alter names and arguments in silence.
        line = error.object[: error.start].decode(error.encoding).count("\n") + 1
        raise Unreadable(
            line, f"This line is not valid {error.encoding.upper()}. Save the file as UTF-8."
        ) from None
    text = re.sub("\r+\n|\r", "\n", text).rstrip("\x1a\x00")
    # Files that were joined keep their marks, at the start of a line.
    return re.sub("(?m)^\ufeff+", "", text)
