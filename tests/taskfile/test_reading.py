"""Task files as people save them: the same result as a clean one, or every error at once."""

import json
import random
from datetime import UTC, datetime, time
from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML

from dispatcher.cadence.policy import Cadence
from dispatcher.declare.taskfile import TaskFileError, json_schema, read_task_file
from dispatcher.model.schedule import define_schedule
from dispatcher.model.times import to_datetime

CLEAN = """\
tasks:
  - {id: poll, type: interval, interval: 90s, rearm_on: completion, handler: poll, args: {r: é🙂}}
  - {id: heartbeat, type: interval, interval: 30s, rearm_on: dispatch, handler: beat}
  - id: digest
    type: cron
    cron: "0 18 * * mon-fri"
    timezone: Europe/Berlin
    handler: digest
    missed_run_policy: run-once
    max_repeats: 10
  - {id: close, type: daily, at: "17:00", handler: close, missed_run_policy: backfill}
  - {id: welcome, type: one-time, run_at: "2027-03-01T10:00:00Z", handler: welcome}
  - {id: triage, type: self-paced, handler: triage}
"""
DATA = YAML(typ="safe", pure=True).load(CLEAN)


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "tasks.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_task_file(path, default_timezone="UTC", **options)

    return read


@pytest.fixture
def errors(read):
    def errors(content, **options):
        with pytest.raises(TaskFileError) as caught:
            read(content, **options)
        return [line.partition("tasks.yaml:")[2] for line in str(caught.value).splitlines()]

    return errors


def task(*lines):
    return "- id: a\n  handler: h\n" + "".join(f"  {line}\n" for line in lines)


def test_a_clean_file_gives_the_definitions_that_code_would(read):
    digest = {"cron": "0 18 * * mon-fri", "timezone": "Europe/Berlin", "max_repeats": 10}
    declared = [
        ("poll", "poll", {"r": "é🙂"}, {"interval": 90}),
        ("heartbeat", "beat", {}, {"every": 30}),
        ("digest", "digest", {}, digest),
        ("close", "close", {}, {"at": time(17), "missed_run_policy": "backfill"}),
        ("welcome", "welcome", {}, {"at": datetime(2027, 3, 1, 10, tzinfo=UTC)}),
        ("triage", "triage", {}, {"cadence": Cadence()}),
    ]
    assert read(CLEAN) == [define_schedule(*each, default_timezone="UTC") for each in declared]


SAVED = {
    "bom": CLEAN.encode("utf-8-sig"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    **{f"{name} with a mark": f"\ufeff{CLEAN}".encode(name) for name in ("utf-16-be", "utf-32-be")},
    **{f"{name} with none": CLEAN.encode(name) for name in ("utf-16-le", "utf-32-le", "utf-32-be")},
    "two files joined": b"".join(x.encode("utf-16") for x in ("# mine\n", CLEAN)),
    "blank lines and comments": "# mine\n" + CLEAN.replace("\n", "  # note\n\n\t\n\t# more\n"),
    "document marks": f"%YAML 1.1\n---\n{CLEAN}...\n---\n",
    "two documents": CLEAN.replace("  - {id: close", "---\n  - {id: close"),
    "bare list": CLEAN.removeprefix("tasks:\n"),
    "json": json.dumps(DATA),
    "compact json": json.dumps(DATA, separators=(",", ":")),
    "json with tabs": json.dumps(DATA, indent="\t"),
    "case": CLEAN.replace("type: cron", "Type: Cron").replace("tasks", "Tasks"),
    "separators": CLEAN.replace("one-time", "one_time").replace("run-once", "run_once"),
    "key separators": CLEAN.replace("max_repeats", "maxRepeats").replace("run_at", "run-at"),
    "weekdays and zone": CLEAN.replace("mon-fri", "MON-FRI").replace("Europe/B", "europe/b"),
    "stray spaces": CLEAN.replace(": ", " :   ").replace('"0 18', '" 0  18').replace("\n", " \t\n"),
    "tabs after colons": CLEAN.replace(": ", ":\t"),
    "non-breaking spaces": CLEAN.replace(" ", "\u00a0"),
    "curly quotes": CLEAN.replace('"0 18 * * mon-fri"', "\u201c0 18 * * mon-fri\u201d"),
    "no quotes": CLEAN.replace('"', ""),
    "quoted number": CLEAN.replace("repeats: 10", 'repeats: "10"'),
    "empty option": CLEAN.replace("    type: cron\n", "    jitter:\n    args:\n"),
    "every": CLEAN.replace("type: interval, interval: 30s, rearm_on: dispatch", "every: 30s"),
    "anchors": "x-base: &base {type: cron, handler: other}\n"
    + CLEAN.replace("type: cron", "<<: *base"),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_saved_another_way_reads_the_same(read, form):
    assert SAVED[form] != CLEAN
    assert read(SAVED[form]) == read(CLEAN)


@pytest.mark.parametrize(
    "text", ["90", "90s", "90 sec", "1m30s", "1.5 minutes", "PT90S", "00:01:30"]
)
def test_durations(read, text):
    assert read(task(f"interval: {text}"))[0].period_ms == 90_000


@pytest.mark.parametrize("text", ["17:00", '"17:00:00"', "5pm", "5:00 PM"])
def test_times_of_day(read, text):
    assert read(task("type: daily", f"at: {text}"))[0].daily_at == time(17)


@pytest.mark.parametrize("between", [" ", "T"])
@pytest.mark.parametrize(("suffix", "hour"), [("", 8), ("Z", 10), (":00-04:00", 14)])
def test_an_instant_is_in_the_tasks_zone_unless_it_has_its_own(read, between, suffix, hour):
    [found] = read(task(f"run_at: 2027-06-18{between}10:00{suffix}", "timezone: Europe/Berlin"))
    assert to_datetime(found.once_at_ms) == datetime(2027, 6, 18, hour, tzinfo=UTC)


@pytest.mark.parametrize("text", ["no", "010", "1.10", "null", "true", "2027-01-01", "1e3"])
def test_an_id_is_the_text_as_typed(read, text):
    assert read(f"- {{id: {text}, handler: h, every: 1}}")[0].id == text


def test_arguments_keep_their_values(read):
    typed = (
        "args: {a: no, b: 17:00, c: 010, d: 130775545883395173, e: [], f: {}, g: ~, h: true, "
        'i: 1.5, j: "1", k: 2027-01-01, l: "a\u00a0b\t\\0", m: a\u00a0b, n: !!str 5}'
    )
    assert read(task("every:\u00a01", typed))[0].args == {
        "a": "no",
        "b": "17:00",
        "c": "010",
        "d": 130775545883395173,
        "e": [],
        "f": {},
        "g": None,
        "h": True,
        "i": 1.5,
        "j": "1",
        "k": "2027-01-01",
        "l": "a\u00a0b\t\0",
        "m": "a\u00a0b",
        "n": "5",
    }


def test_a_block_of_text_keeps_its_tabs(read):
    [found] = read(task("every: 1", "args:", "  text: |", "    a\tb", "    \tc", "    \t# d"))
    assert found.args == {"text": "a\tb\n\tc\n\t# d\n"}


def test_a_cadence_is_read_from_its_keys(read):
    [found] = read(task("cadence: {cache_ttl: 1h, idle_ladder: [60, 5m], delays: {ci: 30s}}"))
    assert found.cadence == Cadence(cache_ttl="1h", idle_ladder=[60, 300], delays={"ci": 30})


@pytest.mark.parametrize(
    ("lines", "line", "message"),
    [
        (["run_at: 06/07/2027"], 3, "run_at: '06/07/2027' is ambiguous"),
        (["interval: 1M", "rearm_on: dispatch"], 3, "interval: '1M' is ambiguous"),
        (["every: 1", "timezone: CST"], 4, "'CST' is ambiguous"),
        (["cron: */5 * * * *"], 3, 'cron: "*/5 * * * *"'),
        (["cron: * * * * *  # often"], 3, 'cron: "* * * * *"'),
        (["cron: @daily"], 3, 'cron: "@daily"'),
        (["cron: 0 0 30 2 *"], 3, "never matches"),
        (["every: 1\n\tjitter: 1"], 4, "Indent with spaces"),
        (["every: 1", "args: {a: \u201cb\u201d}"], 4, "curly quotes"),
        (["every: 1", "args: {\u201ca\u201d: b}"], 4, "curly quotes"),
        (["every: 1", "args: {a: .nan}"], 4, "'a' cannot be stored"),
        (["every: 1", "args: [1]"], 4, "must map parameter names"),
        (["every: 1", "args: {a: !env HOME}"], 4, "'!env' is not supported"),
        (["every: 1", "args: &a {b: *a}"], 4, "no complete &anchor"),
        (["every: 1", "Every: 2"], 4, "first on line 3"),
        (["every: [1]"], 3, "single value"),
        (["every: 1", "cron: '@daily'"], 4, "Exactly one"),
        (["type: cron"], 3, 'Add "cron:"'),
        (["type: crn", "cron: '@daily'"], 3, 'Did you mean "cron"'),
        (["type: daily", "at: 2027-01-01 10:00"], 4, "its type is daily"),
        (["type: one-time", "run_at: 17:00"], 4, "not a date and time"),
        (["at: 5pm", "rearm_on: dispatch"], 4, "only to type interval"),
        (["cadence: {cache_tll: 5m}"], 3, "cache_tll"),
        (["every: 1\x07"], 3, "U+0007"),
        (["every: 'open"], 4, "from line 3"),
    ],
)
def test_one_mistake_gets_one_message_with_its_line(errors, lines, line, message):
    [error] = errors(task(*lines))
    assert error.startswith(f"{line}: ")
    assert message in error


def test_every_error_comes_at_once_with_the_nearest_name(errors):
    def check_args(name, args):
        if "repo" not in args:
            raise ValueError("poll needs repo")
        return args

    found = errors(
        "tasks:\n"
        "  - id: a\n"
        "    intervall: 5s\n"
        "    handler: pol\n"
        "  - id: a\n"
        "    every: 5s\n"
        "    every: 6s\n"
        "    handler: poll\n"
        "    args: {rep: api}\n"
        "  - {every: 0}\n",
        known_tasks=["poll"],
        check_args=check_args,
    )
    expected = [
        (3, 'Did you mean "interval"?'),
        (4, 'Did you mean "poll"?'),
        (5, "The id 'a' is repeated; it is first on line 2"),
        (7, "The key 'every' is repeated; it is first on line 6"),
        (9, "args: poll needs repo"),
        (10, "no id"),
        (10, "no handler"),
        (10, "every: must be positive"),
    ]
    for error, (line, message) in zip(found, expected, strict=True):
        assert error.startswith(f"{line}: ")
        assert message in error


def test_the_checked_arguments_are_the_ones_stored(read):
    [found] = read(task("every: 1", "args: {n: '5'}"), check_args=lambda _, a: {"n": int(a["n"])})
    assert found.args == {"n": 5}


BOMB = "x-0: &a0 [x, x]\n" + "".join(
    f"x-{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(20)
)
CHAIN = "x-0: &a0 [x]\n" + "".join(f"x-{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(40))
WHOLE_FILE = {
    "is empty": "# nothing yet\n",
    "Expected a list": "tasks:\n",
    'Did you mean "tasks"': "task: []\n",
    "1: ``` is not YAML": f"```yaml\n{CLEAN}```\n",
    "2: // is not YAML": '{\n  // mine\n  "tasks": []\n}',
    "set of keys and values": "- poll\n",
    "Save the file as UTF-8": "- {id: é}".encode("cp1252"),
    "over 2 MiB": "#" * (2 * 1024 * 1024 + 1),
    "over 32 levels": "[" * 100_000,
    "32 levels deep": CHAIN,
    "over 16 MiB": BOMB,
}


@pytest.mark.parametrize("message", WHOLE_FILE)
def test_a_file_that_is_no_task_file_or_is_past_a_limit(errors, message):
    [error] = errors(WHOLE_FILE[message])
    assert message in error


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(TaskFileError, match=r"Cannot read .*gone\.yaml: No such file"):
        read_task_file(tmp_path / "gone.yaml", default_timezone="UTC")


def test_an_explicitly_empty_list_is_no_schedules(read):
    assert read("tasks: []") == []


def test_a_damaged_file_is_read_or_refused_but_never_crashes(read):
    rng, refused = random.Random(3), 0
    pieces = [*"\n\t :-{}[],\"'*&!|>#%?\\\x00\u00a0\x85", "<<: ", "\\U99999999", "\\ud800", "---\n"]
    for _ in range(250):
        text = CLEAN
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice(["", *pieces]) + text[at + rng.choice([0, 1, 9]) :]
        try:
            read(text)
        except TaskFileError as error:
            refused += 1
            printable = all(problem.message.isprintable() for problem in error.problems)
            assert printable, text
    assert 100 < refused < 250


def test_the_published_schema_is_current():
    published = Path(__file__).parents[2] / "docs" / "tasks.schema.json"
    assert json.loads(published.read_text()) == json_schema(), (
        "Run: dispatcher check --schema > docs/tasks.schema.json"
    )


@pytest.mark.parametrize(
    ("entry", "valid"),
    [
        *[(entry, True) for entry in DATA["tasks"]],
        ({"id": "a", "handler": "h", "cadence": Cadence().model_dump(mode="json")}, True),
        ({"id": "a", "handler": "h", "intervall": "5s"}, False),
        ({"id": "a", "handler": "h", "type": "cron", "interval": "5s"}, False),
        ({"id": "a", "handler": "h", "cron": "@daily", "at": "17:00"}, False),
        ({"id": "a", "every": 5}, False),
    ],
)
def test_the_schema_and_the_reader_agree(read, errors, entry, valid):
    jsonschema.Draft7Validator.check_schema(json_schema())
    assert jsonschema.Draft7Validator(json_schema()).is_valid({"tasks": [entry]}) is valid
    assert (read if valid else errors)(json.dumps([entry]))


@pytest.mark.parametrize(
    ("encoding", "flaw"), [("utf-8", b"\xe9"), ("utf-8-sig", b"\xe9"), ("utf-16", b"\x00\xdc")]
)
def test_a_flaw_in_the_encoding_is_reported_at_its_line(read, encoding, flaw):
    with pytest.raises(TaskFileError, match=":3: This line is not valid UTF-"):
        read("# é\n# é\n".encode(encoding) + flaw + b"  ")
