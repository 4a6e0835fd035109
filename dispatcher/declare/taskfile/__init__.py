"""Task files: schedules declared in YAML or JSON.

Reading goes in three steps, each of which adds to one list of problems, so that a file's author
sees every error at once: `source` decodes the bytes, `tree` parses them into values that remember
their line and their text as typed, and `entries` turns those into definitions.
"""

import os
from collections.abc import Collection
from pathlib import Path

from dispatcher.declare.taskfile.entries import ArgsChecker, EntryReader, find_entries
from dispatcher.declare.taskfile.problems import Problem, TaskFileError, Unreadable
from dispatcher.declare.taskfile.schema import json_schema
from dispatcher.declare.taskfile.source import read_source
from dispatcher.declare.taskfile.tree import parse_documents
from dispatcher.model.schedule import ScheduleDefinition

__all__ = ["Problem", "TaskFileError", "json_schema", "read_task_file"]


def read_task_file(
    path: str | os.PathLike[str],
    *,
    default_timezone: str,
    check_args: ArgsChecker | None = None,
    known_tasks: Collection[str] | None = None,
) -> list[ScheduleDefinition]:
    """Every schedule in the file, or one `TaskFileError` with everything that is wrong in it.

    `check_args(task, args)` returns the arguments to store or raises `ValueError`. Handlers are
    checked only if `known_tasks` is given.
    """
    problems: list[Problem] = []
    reader = EntryReader(problems, default_timezone, check_args, known_tasks)
    try:
        documents = parse_documents(read_source(Path(path)), problems)
    except Unreadable as stop:
        raise TaskFileError(os.fspath(path), [*problems, stop.problem]) from None
    definitions = [reader.read(entry) for entry in find_entries(documents, problems)]
    if problems:
        raise TaskFileError(os.fspath(path), problems)
    return [definition for definition in definitions if definition is not None]
