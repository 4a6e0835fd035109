"""Takes examples from the manual by their heading, and runs them."""

import ast
import inspect
import re
from types import SimpleNamespace

import dispatcher
from tests.support.programs import ROOT

OPENING = ""


def examples(page, language="python"):
    """The code under each heading. What is under the page's title is under `OPENING`."""
    found, heading = {}, OPENING
    parts = r"(?ms)^##+ ([^\n]+)|^```(\w+)\n(.*?)^```$"
    for title, kind, code in re.findall(parts, (ROOT / "docs" / page).read_text()):
        heading = title or heading
        if kind == language:
            found[heading] = found.get(heading, "") + code
    return found


async def run(code, **given):
    """Returns the names that the code has made. `Dispatcher=` replaces the one that it imports."""
    names = {name: getattr(dispatcher, name) for name in dispatcher.__all__}
    names |= {"__name__": "manual", **given}
    if "Dispatcher" in given:
        code = re.sub(r"(?m)^from dispatcher import .*", "", code)
    compiled = compile(code, "manual", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    if inspect.iscoroutine(pending := eval(compiled, names)):
        await pending
    return SimpleNamespace(**names)
