"""Runs `module:function` for the runner, in a process and possibly an environment of its own.

A coroutine function gives one answer. An async generator gives one for each `yield`, and stands
still until the runner asks for the next, with a value that the `yield` then gives. Both are lines
of JSON.
"""

import importlib
import inspect
import json
import os
import sys

import uvloop


async def _answer(target: str, arguments: list[object]) -> None:
    # Whatever the code under test prints goes to the log, not among the answers.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    module, _, name = target.partition(":")
    work = getattr(importlib.import_module(module), name)(*arguments)
    if not inspect.isasyncgen(work):
        print(json.dumps(await work), file=answers)
        return
    print(json.dumps(await anext(work)), file=answers)
    while request := sys.stdin.readline():
        print(json.dumps(await work.asend(json.loads(request))), file=answers)


if __name__ == "__main__":
    uvloop.run(_answer(sys.argv[1], json.loads(sys.argv[2])))
