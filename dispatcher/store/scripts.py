"""Assembles the scripts in `lua/`.

A script file is the body of a function, headed by a comment with its request, its answer and a line
`-- mode:`, one of
    read    changes nothing
    grow    adds work, and is refused while Redis is at `maxmemory`
    settle  moves existing work along, and must run even then
Each file in `lua/lib/` fills the table of its own name, and is included wherever that is used.
"""

import hashlib
import re
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

FORMAT_VERSION = 1

_LUA = files("dispatcher.store") / "lua"
_COMMENT = re.compile(r"(?m)(^|\s)--( .*)?$")
_USE = re.compile(r"(?<![\w.'])(\w+)\.\w")


@dataclass(frozen=True, slots=True)
class Script:
    source: bytes
    sha: bytes
    writes: bool


@cache
def load_script(name: str, *, with_flags: bool = True) -> Script:
    """`with_flags` is false for fakeredis, which rejects the line that declares them."""
    text = _read(f"{name}.lua")
    mode = re.findall(r"(?m)^-- mode: (read|grow|settle)$", text)[0]
    body = _COMMENT.sub("", text)
    libraries = _libraries_used_by(body, {})
    parts = [
        ("#!lua" if mode == "grow" else "#!lua flags=allow-oom") if with_flags else "",
        f"local FORMAT, WRITES = {FORMAT_VERSION}, {'false' if mode == 'read' else 'true'}",
        _COMMENT.sub("", _read("prelude.lua")),
        *(f"local {library} = library()" for library in libraries),
        *(f"fillers[{library}] = function()\n{code}\nend" for library, code in libraries.items()),
        f"return respond(function()\n{body}\nend)",
    ]
    source = "\n".join(parts).encode()
    return Script(source, hashlib.sha1(source).hexdigest().encode(), writes=mode != "read")


def _libraries_used_by(code: str, found: dict[str, str]) -> dict[str, str]:
    for name in sorted(set(_USE.findall(code)) & _library_names()):
        if name not in found:
            found[name] = _COMMENT.sub("", _read(f"lib/{name}.lua"))
            _libraries_used_by(found[name], found)
    return found


@cache
def _library_names() -> frozenset[str]:
    return frozenset(file.name.removesuffix(".lua") for file in (_LUA / "lib").iterdir())


@cache
def _read(path: str) -> str:
    return _LUA.joinpath(*path.split("/")).read_text(encoding="utf-8")
