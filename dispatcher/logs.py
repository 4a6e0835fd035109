"""Log records that carry fields, and two ways to print them: for people, and as JSON lines."""

import logging
import sys
from collections.abc import Mapping, MutableMapping
from datetime import UTC, datetime
from typing import Any

import orjson

logger = logging.getLogger("dispatcher")

_COLOURS = {"DEBUG": "2", "INFO": "36", "WARNING": "33", "ERROR": "31", "CRITICAL": "1;31"}
_RECORD_ATTRIBUTES = {*vars(logging.makeLogRecord({})), "message", "asctime", "fields"}


def log_event(level: int, event: str, /, **fields: object) -> None:
    """Log a named event. Under any logging set-up, its text is one JSON object."""
    if logger.isEnabledFor(level):
        fields = {"event": event, **fields}
        logger.log(level, "%s", _Json(fields), extra={"fields": fields})


def printable(text: str, *, keep: str = "") -> str:
    """Escape whatever a terminal would act on, so that a user's text stays text."""
    if text.isprintable():
        return text
    return "".join(
        char if char.isprintable() or char in keep else char.encode("unicode_escape").decode()
        for char in text
    )


class RunLogger(logging.LoggerAdapter[logging.Logger]):
    """`ctx.log`: adds the run's identity to each record, and keeps the caller's own `extra`."""

    def process(
        self, msg: Any, kwargs: MutableMapping[str, Any]
    ) -> tuple[Any, MutableMapping[str, Any]]:
        kwargs["extra"] = {**(self.extra or {}), **(kwargs.get("extra") or {})}
        return msg, kwargs


def configure_logging(level: str = "info") -> None:
    """Log to stderr: readably on a terminal, and as JSON lines anywhere else."""
    handler = logging.StreamHandler()
    handler.setFormatter(_ReadableFormatter() if sys.stderr.isatty() else _JsonFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logger.setLevel(level.upper())


class _Json:
    def __init__(self, fields: Mapping[str, object]) -> None:
        self._fields = fields

    def __str__(self) -> str:
        try:
            return orjson.dumps(self._fields, default=str, option=orjson.OPT_UTC_Z).decode()
        except TypeError:  # a lone surrogate, a huge integer or a key that is not text
            plain = {name: printable(str(value), keep="\n") for name, value in self._fields.items()}
            return orjson.dumps(plain).decode()


def _fields(record: logging.LogRecord) -> dict[str, Any]:
    fields = dict(getattr(record, "fields", None) or {"message": record.getMessage()})
    fields |= {
        name: vars(record)[name] for name in sorted(vars(record).keys() - _RECORD_ATTRIBUTES)
    }
    if record.exc_info:
        fields["traceback"] = logging.Formatter().formatException(record.exc_info)
    return fields


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        created = datetime.fromtimestamp(record.created, UTC)
        head = {"ts": created, "level": record.levelname.lower(), "logger": record.name}
        return str(_Json(head | _fields(record)))


class _ReadableFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = _fields(record)
        fields.pop("ts", None)
        headline = fields.pop("event", None) or fields.pop("message", "")
        traceback = fields.pop("traceback", None)
        details = " ".join(
            f"{name}={value:%Y-%m-%dT%H:%M:%SZ}"
            if isinstance(value, datetime)
            else f"{name}={value}"
            for name, value in fields.items()
            if value is not None
        )
        line = (
            f"\x1b[2m{self.formatTime(record, '%H:%M:%S')}\x1b[0m "
            f"\x1b[{_COLOURS.get(record.levelname, '0')}m{record.levelname.lower():<7}\x1b[0m "
            f"{printable(str(headline))} \x1b[2m{printable(details)}\x1b[0m"
        )
        return line + "\n" + printable(str(traceback), keep="\n") if traceback else line
