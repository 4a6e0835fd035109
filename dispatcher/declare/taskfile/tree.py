"""YAML as a tree that keeps each value's line and its text as typed.

It is built from the parser's events rather than by a loader, which would turn the id `1.10` into
a number, keep only one of two equal keys, and expand aliases without limit.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.reader import ReaderError

from dispatcher.declare.taskfile.problems import Problem, Unreadable
from dispatcher.model.names import shown

MAX_DEPTH = 32
MAX_EXPANDED_SIZE = 16 * 1024 * 1024
_SIZE_OF_A_VALUE = 32
_STANDARD_TAG = re.compile(r"!|tag:yaml\.org,2002:(str|int|float|bool|null|map|seq|timestamp)")

_ODD = "\u00a0\u2000-\u200a\u202f\u205f\u3000"
# A tab that indents text stays, and is an error: nothing says how deep it is.
_INDENT_OR_ODD_SPACE = re.compile(rf"(?m)^(?P<indent>[ \t]+)(?=[^\s#])|[\t{_ODD}]")


@dataclass
class Node:
    line: int
    size: int = field(default=_SIZE_OF_A_VALUE, kw_only=True)
    """Roughly the bytes it takes once its aliases are expanded."""
    height: int = field(default=0, kw_only=True)


@dataclass
class Scalar(Node):
    text: str
    plain: bool
    """Unquoted, so that it may stand for a number, a boolean or nothing."""


@dataclass
class Items(Node):
    items: list[Node] = field(default_factory=list)


@dataclass
class Pairs(Node):
    values: dict[str, Node] = field(default_factory=dict)
    key_lines: dict[str, int] = field(default_factory=dict)


def parse_documents(source: str, problems: list[Problem]) -> list[Node]:
    """The root of each document in `source`."""
    builder = _Builder(iter(_parse_with_odd_spaces(source)), problems)
    return builder.documents()


def _parse_with_odd_spaces(source: str) -> list[Any]:
    """Read tabs and non-breaking spaces as spaces between values, but keep those inside values."""
    even = _INDENT_OR_ODD_SPACE.sub(lambda match: match["indent"] or " ", source)
    parsed = _parse(even)
    if even == source:
        return parsed
    restored = list(even)
    for event in parsed:
        if isinstance(event, events.ScalarEvent):
            start, end = event.start_mark.index, event.end_mark.index
            if event.style in ("|", ">"):
                start = even.find("\n", start, end) % (end + 1)
            # What comes before a line's text is indentation, except for a tab after spaces.
            for run in re.finditer(r"(?:\S|(?<= )\t).*", source[start:end]):
                for index in range(start + run.start(), start + run.end()):
                    if event.style or source[index] != "\t":
                        restored[index] = source[index]
    mixed = "".join(restored)
    return parsed if mixed == even else _parse(mixed)


def _parse(source: str) -> list[Any]:
    parsed, depth = [], 0
    try:
        for event in YAML(typ="safe", pure=True).parse(source):
            parsed.append(event)
            depth += isinstance(event, events.CollectionStartEvent)
            depth -= isinstance(event, events.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise _too_deep(event.start_mark.line + 1)
            if isinstance(event, events.AliasEvent):
                _refuse_bare_cron(source, event.start_mark.index, event.start_mark.line + 1)
    except ReaderError as error:
        line = source.count("\n", 0, error.position) + 1
        message = f"This line has the control character U+{error.character:04X}. Remove it."
        raise Unreadable(line, message) from None
    except MarkedYAMLError as error:
        raise _explain(error, source) from None
    except (YAMLError, AssertionError, ValueError, OverflowError) as error:
        # The parser asserts on an unknown %YAML version, and trusts the number in a \U escape.
        line = parsed[-1].end_mark.line + 1 if parsed else 1
        raise Unreadable(line, f"This is not valid YAML 1.2: {shown(str(error))}.") from None
    return parsed


def _refuse_bare_cron(source: str, index: int, line: int) -> None:
    """YAML reads a leading `*` as an alias, and reserves `@`."""
    start = source.rfind("\n", 0, index) + 1
    text = source[start : start + 2000].partition("\n")[0]
    bare = re.search(r"(?i)cron *: +(@\w+|\*(?![a-z_])[^ }]*(?: +[^ }#][^ }]*){0,4})", text)
    if bare:
        mend = shown(bare[1].rstrip(",")).replace("'", '"')
        raise Unreadable(line, f"A cron that starts with * or @ needs quotes: cron: {mend}")


def _explain(error: MarkedYAMLError, source: str) -> Unreadable:
    mark = error.problem_mark or error.context_mark
    line = mark.line + 1
    _refuse_bare_cron(source, mark.index, line)
    text = source[source.rfind("\n", 0, mark.index) + 1 :].partition("\n")[0]
    if re.match(r" *\t", text):
        return Unreadable(line, "This line is indented with a tab. Indent with spaces.")
    if re.search("[\u2018\u2019\u201c-\u201e]", text):
        return Unreadable(line, 'This line has curly quotes. Use straight ones: "like this".')
    if stray := re.search("(?m)^ *(```|//|/\\*)", source[: mark.index + 3]):
        line = source.count("\n", 0, stray.start()) + 1
        return Unreadable(
            line, f"{stray[1]} is not YAML. Remove the line; a comment starts with #."
        )
    opened = error.context_mark.line + 1 if error.context_mark else line
    context = f" ({error.context}, from line {opened})" if opened != line else ""
    return Unreadable(
        line,
        f"This is not valid YAML: {error.problem}{context}. Check the indentation, that brackets "
        'and quotes are closed, and that text with ": " or " #" in it is quoted.',
    )


def _too_deep(line: int) -> Unreadable:
    return Unreadable(line, f"Values are nested over {MAX_DEPTH} levels deep. Flatten them.")


class _Builder:
    def __init__(self, stream: Iterator[Any], problems: list[Problem]) -> None:
        self._stream = stream
        self._problems = problems
        self._anchors: dict[str, Node] = {}
        self._aliased_size = 0

    def documents(self) -> list[Node]:
        return [self._node(event) for event in self._stream if isinstance(event, events.NodeEvent)]

    def _node(self, event: Any) -> Node:
        line = event.start_mark.line + 1
        if isinstance(event, events.AliasEvent):
            return self._alias(event.anchor, line)
        tag = str(event.tag or "")
        if tag and not _STANDARD_TAG.fullmatch(tag):
            self._report(line, f"The tag {shown(tag)} is not supported. Write a plain value.")
        node: Node
        if isinstance(event, events.ScalarEvent):
            # JSON writes an emoji as two escapes, which the parser leaves apart.
            text = event.value.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
            plain = not event.style and not tag.endswith((":str", "!"))
            node = Scalar(line, text, plain, size=_SIZE_OF_A_VALUE + len(text))
        else:
            children = self._children()
            is_list = isinstance(event, events.SequenceStartEvent)
            node = Items(line, children) if is_list else self._pairs(line, children)
            node.size += sum(child.size for child in children)
            node.height = 1 + max((child.height for child in children), default=0)
            if node.height > MAX_DEPTH:
                raise _too_deep(line)
        # Naming a node only once it is complete is what rules out cycles.
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _children(self) -> list[Node]:
        children = []
        while not isinstance(event := next(self._stream), events.CollectionEndEvent):
            children.append(self._node(event))
        return children

    def _alias(self, name: str, line: int) -> Node:
        if name not in self._anchors:
            raise Unreadable(
                line,
                f"{shown('*' + name)} refers to no complete &anchor above it. "
                "Define the anchor first or, if this is text, put it in quotes.",
            )
        self._aliased_size += self._anchors[name].size
        if self._aliased_size > MAX_EXPANDED_SIZE:
            raise Unreadable(line, "Aliases expand this file to over 16 MiB. Use fewer of them.")
        return self._anchors[name]

    def _pairs(self, line: int, children: list[Node]) -> Pairs:
        pairs = Pairs(line)
        merged: list[Node] = []
        for key, value in zip(children[::2], children[1::2], strict=True):
            if not isinstance(key, Scalar):
                self._report(key.line, "A key must be text. Quote a value that starts with {{.")
            elif key.plain and key.text == "<<":
                merged += value.items if isinstance(value, Items) else [value]
            elif key.text in pairs.values:
                self._report(key.line, repeated_key(key.text, pairs.key_lines[key.text]))
            else:
                pairs.values[key.text], pairs.key_lines[key.text] = value, key.line
        for base in merged:
            if isinstance(base, Pairs):
                pairs.values = base.values | pairs.values
                pairs.key_lines = base.key_lines | pairs.key_lines
            else:
                self._report(line, "<< merges keys and values. Give it the *alias of a mapping.")
        return pairs

    def _report(self, line: int, message: str) -> None:
        self._problems.append(Problem(line, message))


def repeated_key(key: str, first_line: int) -> str:
    return (
        f"The key {shown(key)} is repeated; it is first on line {first_line}. "
        'Remove one or, if a new task starts here, put "- " before it.'
    )
