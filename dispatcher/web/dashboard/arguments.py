"""The arguments of a form that began as those of an old run or a schedule.

The browser never has a redacted value, and would round some numbers. So it sends only what was
typed, and names the arguments that are to stay as they are stored.
"""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from dispatcher.errors import InvalidArguments
from dispatcher.model.redaction import REDACTED, hide_in_text, spellings_of
from dispatcher.web.problems import invalid


@dataclass(frozen=True, slots=True)
class Stored:
    task: str
    args: dict[str, Any] = field(default_factory=dict, repr=False)
    redacted: Sequence[str] = ()

    def edited(self, task: str, typed: dict[str, Any], kept: Sequence[str]) -> dict[str, Any]:
        if kept and task != self.task:  # which might show what this one hides
            raise invalid({"task": f"only {self.task!r} can keep its stored arguments."})
        problems = {name: "is no longer stored. Type it." for name in kept if name not in self.args}
        problems |= {
            name: "that word only stands for the hidden value. Leave the field empty to keep it."
            for name in self.redacted
            if typed.get(name) == REDACTED
        }
        if problems:
            raise InvalidArguments(task, problems)
        return {name: self.args[name] for name in kept} | typed

    @contextlib.contextmanager
    def hiding_secrets(self) -> Iterator[None]:
        """A validator may quote what it refuses, and a field's name may be a key inside it."""
        try:
            yield
        except InvalidArguments as error:
            problems = {}
            secrets = spellings_of([self.args.get(name) for name in self.redacted])
            for path, text in error.problems.items():
                name = path.partition(".")[0]
                problems[name if name in self.redacted else path] = hide_in_text(text, secrets)
            raise InvalidArguments(self.task, problems) from None
