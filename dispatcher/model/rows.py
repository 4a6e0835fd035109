"""Knows Django's rows by sight, to say how to pass them. Django need not be installed."""

import contextlib
import typing
from collections.abc import Mapping

from dispatcher.errors import InvalidArguments
from dispatcher.model.roundtrip import leaves

_KINDS = {
    "django.db.models.base.Model": "a model instance ({}), which would be out of date by the time "
    "the task runs. Pass its pk, and load the row in the handler",
    "django.db.models.query.QuerySet": "a {}. Pass a list of pks, and query in the handler",
}


def advice_on_hint(hint: object) -> str | None:
    """What to say of a value of this type, if that names a model or a query."""
    for base in getattr(hint, "__mro__", ()):
        if advice := _KINDS.get(f"{base.__module__}.{base.__qualname__}"):
            return advice.format(getattr(hint, "__name__", ""))
    return next(filter(None, map(advice_on_hint, typing.get_args(hint))), None)


def advice_on_value(value: object) -> str | None:
    """The same for a value that is, or holds, one."""
    with contextlib.suppress(RecursionError):
        for leaf in leaves(value):
            # Not type(): request.user is a lazy stand-in for a row.
            if advice := advice_on_hint(leaf.__class__):
                return advice
    return None


def naming_rows(error: InvalidArguments, arguments: Mapping[str, object]) -> InvalidArguments:
    """The error, with one problem and its mend for each refused argument that holds a row."""
    problems = {}
    for field, problem in error.problems.items():
        name = field.partition(".")[0]
        if advice := advice_on_value(arguments.get(name)):
            problems[name] = f"got {advice}"
        else:
            problems[field] = problem
    return InvalidArguments(error.task, problems)
