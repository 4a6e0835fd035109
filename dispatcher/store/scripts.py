"""Links the Lua files into the scripts that Redis is sent.

The script "cancel" is store/lua/cancel.lua, and "board/poll" is board/lua/poll.lua. Each is the
body of a function, headed by a comment with its request, its answer and a line `-- mode:`, one of
    read    changes nothing, and runs even while Redis refuses writes
    grow    adds work, and is refused while Redis is at `maxmemory`
    settle  moves existing work along, and must run even then
The modules that it requires are named alike, and lie in `lua/lib/`.
"""

import graphlib
import hashlib
import re
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

FORMAT_VERSION = 1

_PACKAGE = files("dispatcher")
_PRELUDE = "store/lua/prelude.lua"
_FEATURES = "features"
# Each starts with plain text, which is far quicker to find: a process links on its first calls.
_COMMENT = re.compile(r"(?m)--(?<!\S--)( .*)?$")
_REQUIRE = re.compile(r"require\('([\w/]+)'\)")
_ATTACHED = re.compile(r"module = '([\w/]+)'")
_EXPORTED = re.compile(r"\nreturn (\w+)\s*\Z")
_CALL = re.compile(r"redis\.p?call\('(\w+)'")
# As Redis and as fakeredis name a line.
_PLACE = re.compile(r'(?:@?user_script|\[string "<python>"\]):(\d+)')


@dataclass(frozen=True, slots=True)
class Script:
    source: bytes
    sha: bytes
    writes: bool
    starts: tuple[tuple[int, str], ...]
    """Each file's path, after how many lines of the source."""

    def locate(self, error: str) -> str:
        """Redis's error, with files and their own lines in place of the lines of the source."""

        def place(match: re.Match[str]) -> str:
            line = int(match[1])
            before, path = max((s for s in self.starts if s[0] < line), default=self.starts[0])
            return f"dispatcher/{path}:{line - before}"

        return _PLACE.sub(place, error)

    def command_at(self, error: str) -> str | None:
        """The command that is called on the line that Redis's error names, if there is just one."""
        place = _PLACE.search(error)
        called = place and _CALL.findall(self.source.decode().split("\n")[int(place[1]) - 1])
        return called[0] if called and len(called) == 1 else None


@cache
def load_script(name: str, *, with_flags: bool = True, writes: bool | None = None) -> Script:
    """`with_flags` is false for fakeredis, which rejects the line that declares them.

    `writes` says whether this call of the script writes, in place of its mode.
    """
    path = _path(name, "lua")
    mode = re.findall(r"(?m)^-- mode: (read|grow|settle)$", _read(path))[0]
    writes = mode != "read" if writes is None else writes
    flags = "flags=no-writes" if not writes else "" if mode == "grow" else "flags=allow-oom"
    stamps_format = writes and mode != "read"
    lines = [
        f"#!lua {flags}".strip() if with_flags else "",
        f"local FORMAT, WRITES = {FORMAT_VERSION}, {str(stamps_format).lower()}",
    ]
    starts = []

    def include(opening: str, path: str, closing: str) -> None:
        lines.append(opening)
        starts.append((len(lines), path))
        lines.extend([*_code(path).splitlines(), closing])

    include("", _PRELUDE, "")
    lines.append("load_module = function(module_name)")
    for module in _modules_for(path):
        include(f"if module_name == '{module}' then", _module_path(module), "end")
    lines.append("end")
    include("return respond(function()", path, "end)")
    source = "\n".join(lines).encode()
    return Script(source, hashlib.sha1(source).hexdigest().encode(), writes, tuple(starts))


def _modules_for(path: str) -> list[str]:
    """The nearest first, which is the order in which `load_module` looks for a name.

    Raises `graphlib.CycleError` if modules require each other.
    """
    required: dict[str, list[str]] = {}
    wanted = _REQUIRE.findall(_code(path))
    for module in wanted:
        if module not in required:
            code = _code(_module_path(module))
            required[module] = _REQUIRE.findall(code)
            # What the table of features names is called back, and so is no import of the core's.
            wanted += required[module] + _ATTACHED.findall(code)
    graphlib.TopologicalSorter(required).prepare()
    return list(required)


def _module_path(name: str) -> str:
    return f"{name}.lua" if name == _FEATURES else _path(name, "lua/lib")


def _path(name: str, folder: str) -> str:
    feature, _, own = name.rpartition("/")
    return f"{feature or 'store'}/{folder}/{own}.lua"


@cache
def _code(path: str) -> str:
    """Without its comments, but with every line where it was."""
    return _with_room_for_exports(_COMMENT.sub("", _read(path)))


def _with_room_for_exports(code: str) -> str:
    """Makes a module's table at its full size. Else Lua rebuilds it several times in every call."""
    if not (exported := _EXPORTED.search(code)):
        return code
    table = exported[1]
    names = re.findall(rf"\n(?:function )?{table}\.(\w+)", code)
    fields = ", ".join(f"{name} = false" for name in names)
    return code.replace(f"\nlocal {table} = {{}}", f"\nlocal {table} = {{ {fields} }}", 1)


def _read(path: str) -> str:
    return (_PACKAGE / path).read_text(encoding="utf-8")
