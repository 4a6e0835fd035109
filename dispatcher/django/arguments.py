"""The values of Django's tasks, which it promises to pass through JSON."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from dispatcher.model.rows import advice_on_value


def plain(value: object) -> Any:
    """As it would read back. Raises `TypeError` for what JSON cannot hold, as Django does."""
    from django.utils.json import normalize_json  # new in Django 6

    return json.loads(json.dumps(normalize_json(value)))


def plain_call(path: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    try:
        return dict(plain({"args": args, "kwargs": kwargs}))
    except TypeError:
        for name, value in [*enumerate(args, 1), *kwargs.items()]:
            if advice := advice_on_value(value):
                raise TypeError(f"Argument {name!r} of {path} is {advice}.") from None
        raise
