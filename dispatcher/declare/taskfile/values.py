"""From nodes of the tree to Python values."""

import re
from typing import Any

from dispatcher.declare.taskfile.problems import Problem
from dispatcher.declare.taskfile.tree import Items, Node, Pairs, Scalar
from dispatcher.model.names import shown, tidy

_NULLS = ("", "~", "null", "Null", "NULL")
_BOOLEANS = {
    spell(str(value)): value for value in (True, False) for spell in (str, str.lower, str.upper)
}
# A leading zero marks a code, such as a postcode. Left as text, it still fits an `int` parameter.
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,99})|0x[0-9a-fA-F]{1,99}|0o[0-7]{1,99}")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|(0|[1-9][0-9]{0,99})(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF|nan|NaN|NAN)")
_CURLY_QUOTED = re.compile("[\u2018\u201a\u201c-\u201e](.*)[\u2018\u2019\u201c\u201d]")


def is_null(node: Node) -> bool:
    return isinstance(node, Scalar) and node.plain and node.text in _NULLS


def setting_text(text: str) -> str:
    """A key or setting without the stray spaces and curly quotes that it was pasted with."""
    text = tidy(text)
    quoted = _CURLY_QUOTED.fullmatch(text)
    return quoted[1].strip() if quoted else text


def to_python(node: Node, problems: list[Problem]) -> Any:
    """Free-form data by YAML 1.2's core rules, under which `no` and `17:00` are text."""
    if isinstance(node, Items):
        return [to_python(item, problems) for item in node.items]
    if isinstance(node, Pairs):
        for key, line in node.key_lines.items():
            _refuse_curly_quotes(key, line, problems)
        return {key: to_python(value, problems) for key, value in node.values.items()}
    assert isinstance(node, Scalar)
    text = node.text
    if not node.plain:
        return text
    if text in _NULLS:
        return None
    if text in _BOOLEANS:
        return _BOOLEANS[text]
    if _INTEGER.fullmatch(text):
        return int(text, 0)
    if _FLOAT.fullmatch(text):
        return float(text)
    if _NOT_FINITE.fullmatch(text):
        return float(text.replace(".", ""))
    _refuse_curly_quotes(text, node.line, problems)
    return text


def _refuse_curly_quotes(text: str, line: int, problems: list[Problem]) -> None:
    if _CURLY_QUOTED.fullmatch(text):
        message = (
            f"{shown(text)} is in curly quotes, which may or may not be part of the value. "
            "Replace them with straight quotes, or put straight quotes around them."
        )
        problems.append(Problem(line, message))
