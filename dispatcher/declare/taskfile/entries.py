"""From a task file's entries to schedule definitions."""

import re
from collections.abc import Callable, Collection
from enum import StrEnum
from typing import Any, TypeAlias, cast

from dispatcher.declare.taskfile.problems import Problem
from dispatcher.declare.taskfile.tree import Items, Node, Pairs, Scalar, repeated_key
from dispatcher.declare.taskfile.values import is_null, setting_text, to_python
from dispatcher.model import times
from dispatcher.model.names import nearest, shown
from dispatcher.model.schedule import (
    ScheduleDefinition,
    ScheduleError,
    ScheduleOptions,
    choose,
    define_schedule,
)

ArgsChecker: TypeAlias = Callable[[str, dict[str, Any]], dict[str, Any]]


class TaskType(StrEnum):
    INTERVAL = "interval"
    CRON = "cron"
    DAILY = "daily"
    ONE_TIME = "one-time"
    SELF_PACED = "self-paced"


class RearmOn(StrEnum):
    COMPLETION = "completion"
    DISPATCH = "dispatch"


TRIGGER_KEYS = {
    "interval": TaskType.INTERVAL,
    "every": TaskType.INTERVAL,
    "cron": TaskType.CRON,
    "at": TaskType.DAILY,
    "run_at": TaskType.ONE_TIME,
    "cadence": TaskType.SELF_PACED,
}
_OPTION_KEYS = [key for key in ScheduleOptions.__annotations__ if key not in TRIGGER_KEYS]
KEYS = ("id", "type", "handler", "args", "rearm_on", *TRIGGER_KEYS, *_OPTION_KEYS)
_KEYS_BY_LETTERS = {key.replace("_", ""): key for key in KEYS}
_OTHER_NAMES = {"name": "id", "task": "handler", "schedule": "cron", "tz": "timezone"}

_EXAMPLE = "- {id: heartbeat, type: interval, interval: 30s, handler: beat}"


def find_entries(documents: list[Node], problems: list[Problem]) -> list[Node]:
    """The items of each document's `tasks` list, or of the document if it is a bare list."""
    roots = [root for root in documents if not is_null(root)]
    if not roots:
        # Taking a cut-off file for an empty list would retire every schedule in it.
        problems.append(Problem(0, 'The file is empty. For no schedules, write "tasks: []".'))
    entries: list[Node] = []
    for root in roots:
        for tasks in _task_lists(root, problems) if isinstance(root, Pairs) else [root]:
            if isinstance(tasks, Items):
                entries += tasks.items
            else:
                message = f'Expected a list of tasks, or [] for none. Each is like "{_EXAMPLE}".'
                problems.append(Problem(tasks.line, message))
    return entries


def _task_lists(root: Pairs, problems: list[Problem]) -> list[Node]:
    lists, strays = [], []
    for key, value in root.values.items():
        name = setting_text(key).lower()
        if name == "tasks":
            lists.append(value)
        elif name != "$schema" and not name.startswith("x-"):
            hint = nearest(name, ["tasks"]) or ' Put tasks in a list under "tasks:".'
            strays.append(Problem(root.key_lines[key], f"Unknown key {shown(key)}.{hint}"))
    problems += strays
    return lists if lists or strays else [root]


class _Entry:
    """One task's settings under their proper keys, and the place to report what is wrong."""

    def __init__(self, node: Pairs, problems: list[Problem]) -> None:
        self._problems = problems
        self.line = node.line
        self.lines: dict[str, int] = {}
        self.values: dict[str, Any] = {}
        self.doubtful: set[str] = set()
        """Keys already reported as misspelt or misshapen, which are not also called missing."""
        for typed, value in node.values.items():
            self._add(typed, value, node.key_lines[typed])

    def report(self, key: str, message: str) -> None:
        self._problems.append(Problem(self.lines.get(key, self.line), message))

    def _add(self, typed: str, node: Node, line: int) -> None:
        letters = re.sub("[-_ ]", "", setting_text(typed).lower())
        key = _KEYS_BY_LETTERS.get(letters)
        if key is None:
            hint = nearest(_OTHER_NAMES.get(letters, typed), KEYS)
            self.doubtful.update(re.findall('"(.*)"', hint))
            if is_null(node) and not hint:
                hint = ' Put a space after each ":", and quote a value that has a comma in it.'
            hint = hint or f" The keys are {', '.join(KEYS)}."
            self._problems.append(Problem(line, f"Unknown key {shown(typed)}.{hint}"))
            return
        if key in self.lines:
            self._problems.append(Problem(line, repeated_key(key, self.lines[key])))
            return
        self.lines[key] = line
        if key in ("args", "cadence") or (key == "budget" and isinstance(node, Pairs)):
            if not is_null(node):
                self.values[key] = to_python(node, self._problems)
        elif not isinstance(node, Scalar):
            self.doubtful.add(key)
            self.report(key, f"{key}: must be a single value, but got a list or a mapping.")
        elif not is_null(node) or (key in ("id", "handler") and node.text):
            self.values[key] = _setting(key, node.text)


def _setting(key: str, typed: str) -> str | int:
    text = setting_text(typed)
    if key in ("max_repeats", "max_backfill") and (
        whole := re.fullmatch(r"(\d{1,20})(\.0*)?", text)
    ):
        return int(whole[1])
    return text


class EntryReader:
    """Reads the entries of one file, adding what is wrong with them to `problems`."""

    def __init__(
        self,
        problems: list[Problem],
        default_timezone: str,
        check_args: ArgsChecker | None,
        known_tasks: Collection[str] | None,
    ) -> None:
        self._problems = problems
        self._default_timezone = default_timezone
        self._check_args = check_args
        self._known_tasks = known_tasks
        self._id_lines: dict[str, int] = {}

    def read(self, node: Node) -> ScheduleDefinition | None:
        if not isinstance(node, Pairs):
            if not is_null(node):
                message = f'A task is a set of keys and values, like "{_EXAMPLE}".'
                self._problems.append(Problem(node.line, message))
            return None
        entry = _Entry(node, self._problems)
        self._check_identity(entry)
        options = {key: entry.values[key] for key in _OPTION_KEYS if key in entry.values}
        source, trigger = _read_trigger(entry)
        if watch := options.get("watch"):
            self._check_task(entry, "watch", watch)
        try:
            return define_schedule(
                entry.values.get("id", "unnamed"),
                entry.values.get("handler", "unnamed"),
                self._read_args(entry),
                cast(ScheduleOptions, options | trigger),
                default_timezone=self._default_timezone,
            )
        except ScheduleError as error:
            # The file has its own names for some options, and has reported a missing trigger.
            keys = {"task": "handler"} | dict.fromkeys(trigger, source)
            for option, message in error.problems.items():
                if option != "trigger":
                    key = keys.get(option, option)
                    entry.report(key, key + message.removeprefix(option))
            return None

    def _check_identity(self, entry: _Entry) -> None:
        for key, meaning in (("id", "a name of its own"), ("handler", "the task to run")):
            if key not in entry.values and key not in entry.doubtful:
                entry.report(key, f'This task has no {key}. Add "{key}:" with {meaning}.')
        if (name := entry.values.get("id")) in self._id_lines:
            entry.report(
                "id",
                f"The id {shown(name)} is repeated; it is first on line {self._id_lines[name]}. "
                "Give each task its own id.",
            )
        elif name is not None:
            self._id_lines[name] = entry.lines["id"]

    def _check_task(self, entry: _Entry, key: str, name: str) -> bool:
        if self._known_tasks is None or name in self._known_tasks:
            return True
        hint = nearest(name, self._known_tasks) or " Give the name of an @app.task."
        entry.report(key, f"{key}: no task is named {shown(name)}.{hint}")
        return False

    def _read_args(self, entry: _Entry) -> Any:
        handler, args = entry.values.get("handler"), entry.values.get("args", {})
        if handler is None:
            return args
        is_known = self._check_task(entry, "handler", handler)
        if (
            is_known
            and self._check_args
            and isinstance(args, dict)
            and "args" not in entry.doubtful
        ):
            try:
                return self._check_args(handler, args)
            except ValueError as error:
                entry.report("args", f"args: {error}")
                return {}
        return args


def _read_trigger(entry: _Entry) -> tuple[str, dict[str, Any]]:
    """The key that holds the entry's trigger, and that trigger as an option of a schedule."""
    kind = _read_choice(entry, "type", TaskType)
    rearm_on = _read_choice(entry, "rearm_on", RearmOn)
    given = [key for key in TRIGGER_KEYS if key in entry.values]
    if not given and kind is TaskType.SELF_PACED:
        given = ["cadence"]
    if len(given) != 1:
        _report_trigger_count(entry, kind, given)
        return "", {}
    key, value = given[0], entry.values.get(given[0], {})
    dated = key in ("at", "run_at") and times.has_date(value)
    implied = TaskType.ONE_TIME if dated else TRIGGER_KEYS[key]
    if kind not in (None, implied):
        entry.report(
            key,
            f"{key}: {shown(value)} makes this a task of type {implied}, but its type is {kind}. "
            f'Change the type, or give "{_trigger_key_of(kind)}:" a value for that type.',
        )
    if rearm_on and implied is not TaskType.INTERVAL:
        entry.report("rearm_on", "rearm_on: applies only to type interval. Remove it.")
    if key == "every" and rearm_on is RearmOn.COMPLETION:
        entry.report("rearm_on", 'rearm_on: "every" is a fixed rate. Write "interval:" instead.')
    if key == "run_at" and not dated:
        try:
            times.parse_instant(value, "UTC")
        except ValueError as error:
            entry.report(key, f"run_at: {error}")
            return "", {}
    if key == "interval" and rearm_on is RearmOn.DISPATCH:
        return key, {"every": value}
    return key, {"at" if key == "run_at" else key: value}


def _report_trigger_count(entry: _Entry, kind: TaskType | None, given: list[str]) -> None:
    if given:
        entry.report(given[1], f"Exactly one trigger is allowed, but got {' and '.join(given)}.")
    elif entry.doubtful.isdisjoint(TRIGGER_KEYS):
        wanted = f'"{_trigger_key_of(kind)}:"' if kind else f"one of {', '.join(TRIGGER_KEYS)}"
        entry.report("type", f"Exactly one trigger is needed, but got none. Add {wanted}.")


def _trigger_key_of(kind: TaskType | None) -> str:
    return next(key for key, its_kind in TRIGGER_KEYS.items() if its_kind is kind)


def _read_choice(entry: _Entry, key: str, choices: type[StrEnum]) -> Any:
    try:
        return choose(choices, entry.values[key]) if key in entry.values else None
    except ValueError as error:
        entry.report(key, f"{key}: {error}")
        return None
