"""Hides the arguments that a task names in `redact`, wherever they would be shown."""

import base64
import json
from collections.abc import Collection, Iterator
from typing import Any

from dispatcher.model.payloads import load_value
from dispatcher.model.schedule import ScheduleDefinition

REDACTED = "[redacted]"

# What a run that could not be read has in place of its arguments: excerpts of what was sent.
_EXCERPTS = "inbox_entry", "arq_job", "_args"
# Shorter texts would match all over a traceback, and so give themselves away.
_SHORTEST_SECRET = 4
_ENDS = range(12, 26)


def hide_arguments(arguments: Any, names: Collection[str]) -> Any:
    if not names or not isinstance(arguments, dict):
        return arguments
    return {
        name: REDACTED if name in names or name in _EXCERPTS else value
        for name, value in arguments.items()
    }


def hide_in_schedule(definition: ScheduleDefinition, names: Collection[str]) -> ScheduleDefinition:
    return definition.model_copy(update={"args": hide_arguments(definition.args, names)})


def secrets_in(arguments: bytes, names: Collection[str]) -> list[str]:
    """The texts in the redacted arguments, in each spelling that a message may have."""
    if not names:
        return []
    try:
        given = load_value(arguments)
        values = [given[name] for name in names if name in given]
        return spellings_of([values, *map(_as_bytes, _texts(values))])
    except (ValueError, TypeError):
        return []


def spellings_of(values: object) -> list[str]:
    """Longest first, so that none leaves a part of another showing."""
    texts = {text for text in _texts(values) if len(text) >= _SHORTEST_SECRET}
    texts |= {quote(text)[1:-1] for text in texts for quote in (repr, json.dumps)}
    # Pydantic quotes only the two ends of a long value.
    long = [text for text in texts if len(text) > _ENDS.stop]
    texts |= {end for text in long for n in _ENDS for end in (text[:n], text[-n:])}
    return sorted(texts, key=len, reverse=True)


def hide_in_text(text: str, secrets: Collection[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, REDACTED)
    return text


def _as_bytes(text: str) -> bytes | None:
    """Bytes are stored as base64."""
    try:
        return base64.urlsafe_b64decode(text)
    except ValueError:
        return None


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from _texts(item)
    elif isinstance(value, bytes):
        yield from (repr(value)[2:-1], value.decode(errors="replace"))
    elif value is not None and not isinstance(value, bool):
        yield str(value)
