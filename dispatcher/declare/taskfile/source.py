"""A task file's text, however it was saved."""

import codecs
import re
from pathlib import Path

from dispatcher.declare.taskfile.problems import Unreadable

MAX_BYTES = 2 * 1024 * 1024

# UTF-32 comes first: its little-endian mark begins with that of UTF-16.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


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
    encoding = _encoding_of(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        # Guessing among the 8-bit encodings would alter names and arguments in silence.
        line = data[: error.start].decode(encoding).count("\n") + 1
        raise Unreadable(
            line, f"This line is not valid {encoding.upper()}. Save the file as UTF-8."
        ) from None
    text = re.sub("\r+\n|\r", "\n", text).rstrip("\x1a\x00")
    # Files that were joined keep their marks, at the start of a line.
    return re.sub("(?m)^\ufeff+", "", text)


def _encoding_of(data: bytes) -> str:
    for mark, encoding in _MARKS.items():
        if data.startswith(mark):
            return encoding
    # Without a mark, YAML tells the encoding from the zero bytes of an ASCII first character.
    if data[:1] == b"\x00":
        return "utf-16-be"
    return "utf-16-le" if data[1:2] == b"\x00" else "utf-8"
