"""How deeply an expression's SQL is nested."""

import re

_MARKS = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|[()]|\bCASE\b|\bEND\b""")
_STEPS = {"(": 1, "CASE": 1, ")": -1, "END": -1}


def nesting(sql: str) -> int:
    """Every dialect doubles or spells out a quote inside a text, so texts are skipped whole."""
    level = deepest = 0
    for mark in _MARKS.findall(sql):
        level += _STEPS.get(mark, 0)
        deepest = max(deepest, level)
    return deepest
