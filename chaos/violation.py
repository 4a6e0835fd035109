"""What the checkers report."""

from collections.abc import Iterator
from typing import NamedTuple

from chaos.history import Event


class Violation(NamedTuple):
    kind: str
    text: str
    events: list[Event]


Violations = Iterator[Violation]


def apply_rules(checker: object) -> list[Violation]:
    rules = [getattr(checker, name) for name in vars(type(checker)) if name.startswith("check_")]
    return [violation for rule in rules for violation in rule()]
