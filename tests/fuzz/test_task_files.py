"""Whatever a task file holds, reading it gives definitions or a printable list of problems."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dispatcher.declare.taskfile import TaskFileError, read_task_file
from dispatcher.model.schedule import ScheduleDefinition
from tests.fuzz.seeding import seeded

ENTRIES = [
    {"id": "a", "type": "interval", "interval": "90s", "handler": "h", "args": {"n": [1, {}]}},
    {"id": "b", "type": "cron", "cron": "0 18 * * 1-5", "timezone": "UTC", "handler": "h"},
    {"id": "c", "type": "daily", "at": "17:00", "handler": "h", "missed_run_policy": "skip"},
    {"id": "d", "type": "one-time", "run_at": "2027-03-01T10:00:00Z", "handler": "h"},
    {"id": "e", "type": "self-paced", "handler": "h", "cadence": {"cache_ttl": "5m"}},
]
OPTIONS = ["after", "jitter", "grace", "overlap", "max_repeats", "max_backfill", "rearm_on"]
KEYS = sorted({*OPTIONS, *(key for entry in ENTRIES for key in entry)})
CLEAN = "tasks:\n" + "".join(
    "  - " + "    ".join(f"{key}: {json.dumps(value)}\n" for key, value in entry.items())
    for entry in ENTRIES
)
SYNTAX = [
    *"{}[]:,-?#&*!|>%@`'\"\\\t\n\r\x00\x1b\x85\u2028\ufeff\u201c ",
    *(
        "&a ",
        "*a",
        "<<: ",
        "!!binary ",
        "!!python/name:os.system ",
        "---\n",
        "...\n",
        "%YAML 9.9\n",
    ),
    *(".nan", ".inf", "~", "0x", "1e999", "9" * 5000, "\\ud800", "\\U99999999", "2027-13-45"),
]

values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=12)
    | st.sampled_from([*SYNTAX, "0", "-1s", "9999-12-31 23:59", "0001-01-01", "24:00", "../../x"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["cache_ttl", "delays", "idle_ladder", ""]), inner)
    ),
    max_leaves=5,
)


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "tasks.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        try:
            definitions = read_task_file(path, default_timezone="UTC", known_tasks={"h"})
        except TaskFileError as error:
            lines = str(error).split("\n")
            assert all(line.isprintable() and len(line) < 1500 for line in lines)
            return None
        for definition in definitions:
            stored = definition.model_dump_json()
            assert ScheduleDefinition.model_validate_json(stored).model_dump_json() == stored
        return definitions

    return read


def test_the_file_that_is_damaged_starts_out_valid(read):
    assert [definition.id for definition in read(CLEAN)] == list("abcde")


@seeded
@given(st.lists(st.tuples(st.integers(0, len(CLEAN)), st.integers(0, 6), st.sampled_from(SYNTAX))))
def test_a_file_with_typing_errors(read, edits):
    text = CLEAN
    for position, removed, typed in edits[:4]:
        text = text[:position] + typed + text[position + removed :]
    read(text)


@seeded
@given(st.sampled_from(ENTRIES), st.sampled_from(KEYS), values)
def test_any_value_under_any_key(read, entry, key, value):
    read(json.dumps([entry | {key: value}]))


@seeded
@given(st.sampled_from([b"", b"\xff\xfe", b"\xfe\xff", b"\xef\xbb\xbf"]), st.binary(max_size=40))
def test_any_bytes(read, mark, content):
    read(mark + content)
