"""What can be wrong with a task file, and where."""

from collections.abc import Iterable
from typing import NamedTuple


class Problem(NamedTuple):
    """One error. `line` counts from 1, and is 0 when the whole file is at fault."""

    line: int
    message: str


class TaskFileError(ValueError):
    """Every error in a task file, in the order of its lines."""

    def __init__(self, path: str, problems: Iterable[Problem]) -> None:
        self.path = path
        # An error in an anchored block is met once for each use of it.
        self.problems = sorted(dict.fromkeys(problems), key=lambda problem: problem.line)
        super().__init__(path, self.problems)

    def __str__(self) -> str:
        return "\n".join(
            f"{self.path}:{line}: {message}" if line else f"{self.path}: {message}"
            for line, message in self.problems
        )


class Unreadable(Exception):
    """A problem after which nothing more can be learnt from the file."""

    def __init__(self, line: int, message: str) -> None:
        self.problem = Problem(line, message)
