"""Reads an entry of the inbox stream, which anybody may have written, as a run."""

import re
from collections.abc import Sequence
from typing import Any, cast

from pydantic_core import from_json

from dispatcher.model.names import check_name, nearest, shown
from dispatcher.model.options import EnqueueOptions, read_enqueue_options
from dispatcher.model.payloads import dump_value, storable_text
from dispatcher.model.submissions import NO_TASK, Submission
from dispatcher.model.user_headers import as_meta

FIELDS = ("task", "args", *EnqueueOptions.__annotations__)
_LONGEST_EXCERPT = 500


def run_id_for(entry_id: str) -> str:
    """Runs that are due together start in the order of their ids as text, hence the padding."""
    millis, sequence = entry_id.split("-")
    return f"inbox-{millis}-{sequence:0>6}"


def read_entry(fields: Sequence[tuple[bytes, bytes]], max_bytes: int) -> Submission:
    try:
        given = _by_name(fields)
        if "task" not in given:
            raise ValueError("it has no task field. Add one, with the task's name.")
        task = check_name(_text("task", given.pop("task")), kind="task name")
        arguments = _arguments(given.pop("args", b"{}"), max_bytes)
        options: dict[str, Any] = {name: _text(name, value) for name, value in given.items()}
        if re.fullmatch(r"[-+]?[0-9]{1,10}", options.get("priority", "")):
            options["priority"] = int(options["priority"])
        if "headers" in options:
            options["headers"] = _headers(options["headers"])
        spec = read_enqueue_options(cast(EnqueueOptions, options))
        if meta := as_meta(spec.pop("headers", {})):
            spec["meta"] = dump_value(meta).decode()
    except ValueError as error:
        return _refusal(fields, str(error))
    return Submission(spec | {"task": task}, arguments)


def _by_name(fields: Sequence[tuple[bytes, bytes]]) -> dict[str, bytes]:
    given: dict[str, bytes] = {}
    for raw_name, value in fields:
        name = _excerpt(raw_name)
        if name not in FIELDS:
            hint = nearest(name, FIELDS) or f" The fields are {', '.join(FIELDS)}."
            raise ValueError(f"{shown(name)} is not a field.{hint}")
        if name in given:
            raise ValueError(f"{name}: was given twice.")
        given[name] = value
    return given


def _text(name: str, value: bytes) -> str:
    try:
        return value.decode()
    except UnicodeDecodeError:
        raise ValueError(f"{name}: must be UTF-8 text, but got {shown(value)}.") from None


def _arguments(payload: bytes, max_bytes: int) -> bytes:
    if len(payload) > max_bytes:
        raise ValueError(
            f"args: is longer than the limit of {max_bytes:,} bytes. Keep large data elsewhere "
            "and pass a reference to it, or raise DISPATCHER_MAX_PAYLOAD_BYTES."
        )
    try:
        value = from_json(payload, allow_inf_nan=False)
    except ValueError as error:
        raise ValueError(f"args: is not valid JSON ({error}).") from None
    if not isinstance(value, dict):
        raise ValueError(
            f'args: must be a JSON object, such as {{"path": "a.png"}}, but got a '
            f"{type(value).__name__}."
        )
    return payload


def _headers(text: str) -> object:
    try:
        return from_json(text)
    except ValueError as error:
        raise ValueError(f'headers: must be JSON, such as {{"id": "7"}} ({error}).') from None


def _refusal(fields: Sequence[tuple[bytes, bytes]], problem: str) -> Submission:
    """Filed under its task if that much can be read. Its arguments show what was sent."""
    try:
        task = check_name(dict(fields).get(b"task", b"").decode(), kind="task name")
    except ValueError:
        task = NO_TASK
    entry = {_excerpt(name): _excerpt(value) for name, value in fields}
    error = storable_text(f"Malformed inbox entry: {problem}", 4 * _LONGEST_EXCERPT)
    return Submission({"task": task}, dump_value({"inbox_entry": entry}), error)


def _excerpt(raw: bytes) -> str:
    text = raw[:_LONGEST_EXCERPT].decode(errors="backslashreplace")
    return f"{text}…" if len(raw) > _LONGEST_EXCERPT else text
