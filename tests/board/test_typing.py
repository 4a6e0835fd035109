"""Types flow through the builder under mypy."""

import re

from tests.support.programs import ROOT

PROGRAM = """
from typing import assert_type
from pydantic import BaseModel
from dispatcher import Context, Dispatcher

class A(BaseModel):
    a: int
class B(BaseModel):
    b: int
class C(BaseModel):
    c: int

app = Dispatcher()
chained = app.agent("chained").consumes(A, where=lambda x: x.a > 1).publishes(B).publishes(C)
app.agent("field").consumes(A, where=lambda x: x.b > 1)  # refused
app.agent("option").consumes(A, since="yesterday")  # refused

@chained.handler
async def several(ctx: Context) -> list[B | C] | None:
    assert_type(ctx.get_artifacts(A, where=lambda x: x.a > 1), list[A])
    assert_type(await ctx.aget_artifacts(), list[BaseModel])
    assert_type(await app.get_artifacts(B, limit=1), list[B])
    assert_type([x async for x in ctx.iter_artifacts(A)], list[A])
    assert_type([x async for x in app.iter_artifacts(A)], list[A])
    return None

@chained.handler
def in_a_thread(ctx: Context) -> B:
    return B(b=sum(x.a for x in ctx.iter_artifacts(A)))

@chained.handler  # refused
async def undeclared(ctx: Context) -> A:
    return A(a=1)

separate = app.agent("separate")
separate.publishes(B)

@separate.handler
async def unchecked(ctx: Context) -> B | None:
    return None

@separate.handler  # refused
async def no_artifact(ctx: Context) -> int:
    return 1
"""


async def test_mypy_refuses_exactly_the_marked_lines(processes, tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    mypy = processes.python("-m", "mypy", tmp_path / "program.py", cwd=ROOT)
    await mypy.wait(170)
    refused = {int(line) for line in re.findall(r"program\.py:(\d+): error", mypy.stdout)}
    marked = {at for at, line in enumerate(PROGRAM.split("\n"), 1) if line.endswith("# refused")}
    assert refused == marked, mypy.stdout
