"""Whatever is written to the inbox becomes a run that can be stored: a real one or a failed one."""

import orjson
from hypothesis import given
from hypothesis import strategies as st

from dispatcher.inbox.entries import FIELDS, read_entry
from dispatcher.model.payloads import load_value
from tests.fuzz.seeding import seeded

PIECES = [
    *'{}[]",:-+ \t\n\x00',
    *("a", "1", "0", "9" * 30, "9" * 5000, "1e999", "NaN", "null", "\\ud800", "é", "[" * 300),
    *("10s", "1M", "2027-06-18 10:00", "9999-12-31T23:59:59-23:59", "0001-01-01T00:00+23:59", "Z"),
]
jumbles = st.lists(st.sampled_from(PIECES), max_size=4).map(lambda parts: "".join(parts).encode())
values = jumbles | st.binary(max_size=8) | jumbles.map(lambda inner: b'{"a":%b}' % inner)
names = st.sampled_from([name.encode() for name in FIELDS])


def read(fields):
    spec, arguments, error = read_entry(fields, max_bytes=10_000)
    assert orjson.loads(orjson.dumps(spec))["task"]
    assert isinstance(load_value(arguments), dict)
    # Lua's JSON keeps 14 digits.
    assert all(abs(value) < 10**14 for value in spec.values() if isinstance(value, int))
    assert error is None or error.startswith("Malformed inbox entry: ")
    return arguments, error


@seeded
@given(names, values)
def test_any_value_in_one_field(name, value):
    fields = {b"task": b"resize", b"args": b'{"a": 1}'} | {name: value}

    arguments, error = read(list(fields.items()))

    assert error or arguments == fields[b"args"]


@seeded
@given(st.lists(st.tuples(names | values, values), min_size=1, max_size=4))
def test_any_fields(fields):
    read(fields)
