"""What may serve as a name, and what to suggest for a misspelt one."""

import difflib
import inspect
import re
import reprlib
from collections.abc import Callable, Collection, Iterable

MAX_NAME_LENGTH = 200

_FORBIDDEN = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")

_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 80


def shown(value: object) -> str:
    """Quote a user's value for a message: short, on one line, control characters escaped."""
    try:
        return _brief.repr(value)
    except ValueError:  # Python will not print an integer of thousands of digits.
        return "a huge number"


def check_name(value: object, *, kind: str) -> str:
    """Return `value` if it can name a `kind` of thing, such as "task name" or "schedule id"."""
    if not isinstance(value, str) or not value.strip():
        raise ValueError(f"The {kind} must be text that is not empty, but got {shown(value)}.")
    if len(value) > MAX_NAME_LENGTH:
        raise ValueError(
            f"The {kind} {shown(value)} has {len(value)} characters. "
            f"Shorten it to at most {MAX_NAME_LENGTH}."
        )
    if found := _FORBIDDEN.search(value):
        raise ValueError(
            f"The {kind} {shown(value)} contains the control character or lone surrogate "
            f"{found.group()!r}. Remove it."
        )
    return value


def nearest(name: str, known: Iterable[str]) -> str:
    """A sentence to append to an error: ' Did you mean "x"?', or nothing if no name is close."""
    spellings = {candidate.casefold(): candidate for candidate in known}
    close = difflib.get_close_matches(name[:MAX_NAME_LENGTH].casefold(), spellings, n=1)
    return f' Did you mean "{spellings[close[0]]}"?' if close else ""


def check_option_names(names: Iterable[str], known: Collection[str], *, of: str) -> None:
    for name in names:
        if name not in known:
            raise ValueError(f"{shown(name)} is not an option of {of}.{nearest(name, known)}")


def check_reason(reason: object, what: str) -> None:
    """Every wake is explained in the audit, so every request for one says why."""
    if not isinstance(reason, str) or not reason.strip():
        raise ValueError(
            f"{what} needs a reason: some text for the audit, such as '2 builds running';"
            f" got {reason!r}"
        )


def tidy(text: str) -> str:
    """Undo what editors and chat programs do to typed text: odd spaces and invisible marks."""
    return " ".join(re.sub("[\u200b\u200e\u200f\u2060\ufeff]", "", text).split())


def accepts(function: Callable[..., object], count: int) -> bool:
    """Whether it can be called with so many positional arguments, as far as one can tell."""
    try:
        inspect.signature(function).bind(*[None] * count)
    except TypeError:
        return False
    except ValueError:  # Some built-in functions have no signature.
        pass
    return True
