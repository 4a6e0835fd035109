"""Every example in the manual is held to the real API, whether or not its page has a test.

- Python is compiled, and checked by mypy. A page's blocks are read in order, and each sees the
  names of those before it. `app`, `ctx` and what `dispatcher` exports need no definition, and any
  other undefined name stands for the reader's own code.
- A block that ends in `asyncio.run(main())` and needs no server (it uses `memory://` or a
  `Harness`) is also run. A `text` block straight after it is what it prints.
- A `dispatcher` line in a `sh` or `console` block names a real command and real flags.
"""

import ast
import re
import shlex
import subprocess
import sys
import textwrap

import pytest
import typer

import dispatcher
from dispatcher.cli import build
from tests.manual.test_pages import PAGES, blocks
from tests.support.programs import ROOT

PYTHON = re.compile(r"(?ms)^ *```python\n(.*?)^ *```$")
PROGRAM = re.compile(
    r"```python\n((?:(?!```).)*\nasyncio\.run\(main\(\)\)\n)```(?:\n+```text\n(.*?)```)?", re.DOTALL
)
NEEDS_NO_SERVER = re.compile(r"memory://|Harness\(")
GIVEN = (
    f"from dispatcher import {', '.join(dispatcher.__all__)}\napp: Dispatcher\nctx: AgentContext"
)
MYPY = f"""
[mypy]
mypy_path = {ROOT}
cache_dir = {ROOT}/.mypy_cache/manual
plugins = pydantic.mypy
check_untyped_defs = true
# Reading the other libraries would take over a minute.
follow_imports = skip

[mypy-dispatcher.*,pydantic.*]
follow_imports = silent

[mypy-examples.*]
strict_optional = false
# `compile` judges the syntax, since mypy allows no `async with` outside a function.
disable_error_code = syntax, top-level-await, name-defined, empty-body, var-annotated,
    import-untyped
"""


def names_bound_in(code):
    compile(code, "example", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    bound, nodes = set(), [ast.parse(code)]
    while nodes:
        match node := nodes.pop():
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                bound.add(node.name)
            case ast.alias():
                bound.add(node.asname or node.name.partition(".")[0])
            case ast.Name(ctx=ast.Store()):
                bound.add(node.id)
            case ast.comprehension():
                pass
            case _:
                nodes.extend(ast.iter_child_nodes(node))
    return bound - {"*"}


def as_modules(text, prefix):
    """A module for each block, which imports what it lacks from those before it.

    Each line keeps the number that it has on the page.
    """
    modules, homes = {}, dict.fromkeys(names_bound_in(GIVEN), "given")
    for block in PYTHON.finditer(text):
        line = text.count("\n", 0, block.start(1))
        code = "\n" * line + textwrap.dedent(block[1])
        own, module = names_bound_in(code), f"{prefix}_{line}"
        used = homes.keys() & set(re.findall(r"\w+", code)) - own
        modules[module] = "; ".join(f"from .{homes[x]} import {x}" for x in sorted(used)) + code
        homes |= dict.fromkeys(own, module)
    return modules


def faults_of(pages, folder):
    """What mypy finds in each of `{name: text}`. One call for all, since it is slow to start."""
    modules = {"__init__": "", "given": GIVEN}
    for index, text in enumerate(pages.values()):
        modules |= as_modules(text, f"page_{index}")
    (folder / "examples").mkdir()
    for name, code in modules.items():
        (folder / "examples" / f"{name}.py").write_text(code)
    (folder / "mypy.ini").write_text(MYPY)

    command = [sys.executable, "-m", "mypy", "examples"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)

    assert done.returncode in (0, 1), done
    faults, names = {name: [] for name in pages}, list(pages)
    for index, fault in re.findall(r"page_(\d+)_\d+\.py(:\d+: error: .*)", done.stdout):
        # A module that cannot be found is the reader's own, unless it is meant to be ours.
        if "[import-not-found]" not in fault or 'named "dispatcher' in fault:
            faults[names[int(index)]].append(names[int(index)] + fault)
    return faults


WRONG = {
    "a module": "from dispatcher.tesing import Harness",
    "an import": "from dispatcher import Dispatch",
    "a method": "async def f(ctx: Context):\n    await ctx.slep('1h')",
    "a keyword": "app.schedule('s', 't', evry='1h')",
    "a later block": "@app.task\ndef f(ctx: Context, n: int): ...\n```\n```python\nf.enqueue('a')",
}


def test_the_python_fits_the_real_api(tmp_path):
    pages = {page.name: page.read_text() for page in PAGES}
    wrong = {name: f"# Title\n\n```python\n{code}\n```\n" for name, code in WRONG.items()}

    faults = faults_of(pages | wrong, tmp_path)

    assert [name for name in wrong if not faults[name]] == []
    found = [fault for name in pages for fault in faults[name]]
    assert not found, "\n".join(found)


@pytest.mark.parametrize(
    ("code", "output"),
    [
        pytest.param(*program.groups(), id=page.name)
        for page in PAGES
        for program in PROGRAM.finditer(page.read_text())
        if NEEDS_NO_SERVER.search(program[1])
    ],
)
async def test_a_whole_program_prints_what_its_page_says(processes, tmp_path, code, output):
    (tmp_path / "example.py").write_text(code)

    example = processes.python("example.py", cwd=tmp_path)

    assert await example.wait() == 0, example
    assert output is None or example.stdout == output


def test_the_readme_opens_with_such_a_program():
    code, output = PROGRAM.search(PAGES[0].read_text()).groups()

    assert (code, output) == (blocks("README.md", "python")[0], blocks("README.md", "text")[0])
    assert NEEDS_NO_SERVER.search(code)


def unknown_words(line, command):
    """The subcommand or the flags of a command line that do not exist."""
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    words = []
    for word in lexer:
        if set(word) <= set(lexer.punctuation_chars):
            break
        words.append(word)
    while hasattr(command, "commands") and words and not words[0].startswith("-"):
        if (command := command.commands.get(name := words.pop(0))) is None:
            return [name]
    flags = {"--help"}.union(*(each.opts + each.secondary_opts for each in command.params))
    return [word for word in words if word.startswith("--") and word.split("=")[0] not in flags]


def test_the_commands_exist_with_those_flags():
    cli = typer.main.get_command(build())
    lines = [
        (page.name, line)
        for page in PAGES
        for block in blocks(page, "(?:sh|console)")
        for line in re.findall(r"(?m)(?:^ *|^\$ |&& )dispatcher (.*)", block.replace("\\\n", ""))
    ]
    listed = re.findall(r"`dispatcher ([a-z][^`]*)`", (ROOT / "docs/commands.md").read_text())
    lines += [("commands.md", line) for line in listed]

    assert unknown_words("runs lst", cli) == ["lst"]
    assert unknown_words("runs list --task a --tsak b | jq --raw-output", cli) == ["--tsak"]
    assert {line.split()[0] for line in listed} == {
        name for name, command in cli.commands.items() if not command.hidden
    }
    assert [(page, line) for page, line in lines if unknown_words(line, cli)] == []
