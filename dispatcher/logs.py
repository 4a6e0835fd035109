"""Log records that carry fields, and two ways to print them: for people, and as JSON lines."""

import contextlib
import json
import logging
import sys
from collections.abc import Iterator, Mapping, MutableMapping
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, NamedTuple

import orjson

if TYPE_CHECKING:
    from dispatcher.context.attempt import Attempt

logger = logging.getLogger("dispatcher")

_COLOURS = {"DEBUG": "2", "INFO": "36", "WARNING": "33", "ERROR": "31", "CRITICAL": "1;31"}
_RECORD_ATTRIBUTES = {*vars(logging.makeLogRecord({})), "message", "asctime"}


current_attempt: "ContextVar[Attempt | None]" = ContextVar("attempt", default=None)


class Failure(NamedTuple):
    error: BaseException
    stack: str | None = None
    """What to print in place of the error's own traceback."""


def log_event(level: int, event: str, failure: Failure | None = None, /, **fields: object) -> None:
    """Log a named event. Under any logging set-up, its text is one JSON object."""
    if not logger.isEnabledFor(level):
        return
    # Sentry and the like group records by their template, so each event has its own.
    template = '{"event":' + orjson.dumps(event).decode().replace("%", "%%") + "%s"
    error = failure and failure.error
    exc_info = None if error is None else (type(error), error, error.__traceback__)
    path, line, function, _ = logger.findCaller(stacklevel=2)
    extra = {"fields": {"event": event, **fields}}
    record = logger.makeRecord(
        logger.name, level, path, line, template, (_Rest(fields),), exc_info, function, extra
    )
    record.exc_text = failure and failure.stack
    logger.handle(record)


def printable(text: str, *, keep: str = "") -> str:
    """Escape whatever a terminal would act on, so that a user's text stays text."""
    if text.isprintable():
        return text
    return "".join(
        char if char.isprintable() or char in keep else char.encode("unicode_escape").decode()
        for char in text
    )


def is_utf8(stream: object) -> bool:
    """JSON for any other stream has to be ASCII, or it is not JSON when it gets there."""
    return (getattr(stream, "encoding", None) or "utf-8").lower() in ("utf-8", "utf8")


class RunLogger(logging.LoggerAdapter[logging.Logger]):
    """`ctx.log`: adds the run's identity to each record, and keeps the caller's own `extra`."""

    def process(
        self, msg: Any, kwargs: MutableMapping[str, Any]
    ) -> tuple[Any, MutableMapping[str, Any]]:
        kwargs["extra"] = {**(self.extra or {}), **(kwargs.get("extra") or {})}
        return msg, kwargs


def configure_logging(level: str = "info") -> None:
    """Log to stderr: readably on a terminal, and as JSON lines anywhere else."""
    with around_import(level):
        pass


@contextlib.contextmanager
def around_import(level: str | None) -> Iterator[None]:
    """Configures logging around the import of an app, which may configure it too and so wins."""
    if level is None:
        yield
        return
    root = logging.getLogger()
    _STDERR.setFormatter(_ReadableFormatter() if sys.stderr.isatty() else _JsonFormatter())
    _STDERR.chosen_level = level
    root.setLevel(level.upper())
    logger.setLevel(level.upper())
    # With a handler on the root logger, the app's `basicConfig` would do nothing.
    root.removeHandler(_STDERR)
    logging.lastResort = _STDERR
    try:
        yield
    finally:
        _be_heard()


def chosen_level() -> str | None:
    return _STDERR.chosen_level


@contextlib.contextmanager
def hear_app() -> Iterator[None]:
    """While a worker runs, records that are made in a handler carry the id of its run, and none
    of its secrets."""
    if _STDERR.chosen_level is not None:
        _be_heard()  # The app's lifespan may have configured logging afresh.
    named = [x for x in list(logging.root.manager.loggerDict.values()) if hasattr(x, "handlers")]
    handlers = {handler for each in (logging.root, *named) for handler in each.handlers}
    mark = _RunMark()
    for handler in handlers:
        handler.addFilter(mark)
    try:
        yield
    finally:
        for handler in handlers:
            handler.removeFilter(mark)


def _be_heard() -> None:
    logging.root.addHandler(_STDERR)
    # Unless it is told not to, `dictConfig` silences every logger that existed before it.
    logger.disabled = logger.getChild("task").disabled = False


class _RunMark(logging.Filter):
    """A record factory would not do: logging refuses an `extra` that a record already has."""

    def filter(self, record: logging.LogRecord) -> bool:
        attempt = current_attempt.get()
        if attempt is not None and record.name != logger.name:
            vars(record).setdefault("run_id", attempt.id)
            attempt.redact_record(record)
        return True


class _Stderr(logging.StreamHandler):  # type: ignore[type-arg]
    """Prints the records that no handler of the app's prints."""

    chosen_level: str | None = None

    def emit(self, record: logging.LogRecord) -> None:
        if not self._is_printed_by_another(record):
            self.stream = sys.stderr
            super().emit(record)

    def _is_printed_by_another(self, record: logging.LogRecord) -> bool:
        source: logging.Logger | None = logging.getLogger(record.name)
        while source is not None:
            for handler in source.handlers:
                stream = getattr(handler, "stream", None) or getattr(handler, "console", None)
                is_file = isinstance(handler, logging.FileHandler)
                if (
                    handler is not self
                    and stream
                    and not is_file
                    and record.levelno >= handler.level
                ):
                    return True
            source = source.parent if source.propagate else None
        return False


_STDERR = _Stderr()


class _Json:
    def __init__(self, fields: Mapping[str, object]) -> None:
        self._fields = fields

    def __str__(self) -> str:
        try:
            return orjson.dumps(self._fields, default=str, option=orjson.OPT_UTC_Z).decode()
        except TypeError:  # a lone surrogate, a huge integer or a key that is not text
            plain = {name: printable(str(value), keep="\n") for name, value in self._fields.items()}
            return orjson.dumps(plain).decode()


class _Rest(_Json):
    """The fields as they follow the event's name."""

    def __str__(self) -> str:
        return "," + super().__str__()[1:] if self._fields else "}"

    __repr__ = __str__


def _fields(record: logging.LogRecord) -> dict[str, Any]:
    extra = {name: vars(record)[name] for name in sorted(vars(record).keys() - _RECORD_ATTRIBUTES)}
    is_event = record.name == logger.name and "fields" in extra
    fields = (extra.pop("fields") if is_event else {"message": record.getMessage()}) | extra
    if record.exc_info:
        fields["traceback"] = record.exc_text or logging.Formatter().formatException(
            record.exc_info
        )
    return fields


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        created = datetime.fromtimestamp(record.created, UTC)
        head = {"ts": created, "level": record.levelname.lower(), "logger": record.name}
        line = str(_Json(head | _fields(record)))
        return line if line.isascii() or is_utf8(sys.stderr) else json.dumps(orjson.loads(line))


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
