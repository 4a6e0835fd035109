"""The Lua as a whole: how it is linked, how it fails, and the rules that it shares with Python."""

import graphlib
import json
import random
import re
import typing

import pytest

from dispatcher import RedisUnusable
from dispatcher.model import jitter
from dispatcher.model.records import RunStatus
from dispatcher.store import scripts
from tests.support.programs import ROOT

PACKAGE = ROOT / "dispatcher"
SCRIPTS = [
    f"{path.parts[-3]}/{path.stem}".removeprefix("store/")
    for path in sorted(PACKAGE.glob("*/lua/*.lua"))
    if path.stem != "prelude"
]


@pytest.fixture
def with_files(monkeypatch):
    """Links scripts as if these files, by their paths in the package, had this text."""

    def forget():
        scripts.load_script.cache_clear()
        scripts._code.cache_clear()

    def use(files):
        monkeypatch.setattr(scripts, "_read", lambda path: files.get(path) or read(path))
        forget()

    read = scripts._read
    yield use
    forget()


@pytest.fixture
def evaluate(app, with_files):
    async def evaluate(code, **request):
        with_files({"store/lua/probe.lua": f"-- mode: read\n{code}"})
        return (await app._runtime.store.call("probe", request)).answer

    return evaluate


def test_every_script_links_and_compiles(redis):
    assert len(SCRIPTS) > 45
    for name in SCRIPTS:
        script = scripts.load_script(name)
        assert redis.script_load(script.source) == script.sha.decode()


def test_modules_that_require_each_other_are_refused(with_files):
    with_files({"store/lua/lib/hints.lua": "local lanes = require('lanes')"})

    with pytest.raises(graphlib.CycleError, match=r"hints.*lanes"):
        scripts.load_script("cancel")


def test_the_cores_scripts_require_no_feature():
    core = "".join(path.read_text() for path in (PACKAGE / "store").rglob("*.lua"))
    required = re.findall(r"require\('([^']+)'\)", core)

    assert len(required) > 100
    assert [name for name in required if "/" in name] == []


async def test_an_error_names_its_file_and_line(any_app, with_files):
    source = (PACKAGE / "store/lua/lib/lanes.lua").read_text()
    broken = source.replace(").announce(name, due)", ").keep_quiet()")
    line = source[: source.index(").announce(name, due)")].count("\n") + 1
    with_files({"store/lua/lib/lanes.lua": broken})

    with pytest.raises(RedisUnusable, match=rf"dispatcher/store/lua/lib/lanes\.lua:{line}\b"):
        await any_app.enqueue("anything")


async def test_each_hook_that_the_table_ticks_exists(evaluate):
    missing = await evaluate("""
        local features, missing = require('features'), {}
        local function check(row, name)
          if type(require(row.module)[name]) ~= 'function' then missing[row.module] = name end
        end
        for _, row in ipairs(features.hooks()) do
          for moment, ticked in pairs(row) do
            if ticked == true or ticked == 'saving' then check(row, moment) end
          end
          if row.finish == 'together' then check(row, 'finish') check(row, 'succeed') end
        end
        for _, row in ipairs(features.writes()) do check(row, 'commit') end
        for _, row in pairs(features.rearming()) do check(row, 'rearm') end
        return missing
    """)

    assert missing == {}


async def test_the_architecture_page_has_the_table_of_transitions(evaluate):
    table = await evaluate("return require('states').TRANSITIONS")
    page = (ROOT / "docs/architecture.md").read_text()
    drawn = re.findall(r"(?m)^ +(\S+) --> (\w+): (.*)$", page)

    arrows = {(a, b, name) for a, b, names in drawn for name in names.split(", ")}
    assert arrows == {
        (source, each["to"], name)
        for name, each in table.items()
        for source in each.get("from", "[*]").split()
    }
    assert {each["to"] for each in table.values()} == set(typing.get_args(RunStatus))


async def test_jitter_is_the_same_in_lua_and_in_python(evaluate):
    choose = random.Random(1)
    cases = [
        [
            jitter.seed_of(str(n)),
            choose.randrange(4 * 10**12),
            choose.randrange(1, 10 ** (n % 12 + 1)),
        ]
        for n in range(2000)
    ]

    answer = await evaluate(
        """
        local jitter, delays = require('jitter'), {}
        for i, case in ipairs(request.cases) do delays[i] = jitter.delay(unpack(case)) end
        return { delays = cjson.encode(delays) }
        """,
        cases=cases,
    )

    assert json.loads(answer["delays"]) == [jitter.delay(*case) for case in cases]
