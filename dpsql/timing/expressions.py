"""The work of an expression on one row.

Times are DuckDB's, in nanoseconds, on ordinary values. `analysis/work/costs.py` has those of the
worst values, which are too slow to allow for in every row.
"""

import re
from collections.abc import Callable
from itertools import repeat
from typing import NamedTuple

from sqlglot import exp

from dpsql.analysis.syntax.functions import AGGREGATES, DATE_PARTS, DATES, NUMERIC, TEXT
from dpsql.analysis.work.amounts import evaluated
from dpsql.analysis.work.lengths import length_of
from dpsql.sql.trees import Expr, called, find_all
from dpsql.sql.views import is_serial
from dpsql.timing.relations import Column
from dpsql.timing.sizes import NARROWEST

_CALLS = {
    **dict.fromkeys(NUMERIC - {"abs", "sign", "isnan", "isinf", "isfinite", "floor", "ceil"}, 15),
    **dict.fromkeys(DATES - DATE_PARTS - {"date_part", "datepart"}, 50),
    **dict.fromkeys(TEXT, 20),
    "md5": 250,
    "split_part": 100,
    "md5_number_lower": 650,
    "list_aggregate": 100,
}
_RUNNING = {"count", "count_star", "count_if", "countif", "sum", "avg", "mean", "min", "max"}
_RUNNING |= {"any_value", "bool_and", "bool_or"}
_ZONED_TYPES = ("TIMESTAMPTZ", "TIMESTAMP WITH TIME ZONE")
_ZONED, _TEXT_CAST = 120, 150
_SCALING_DOWN = 15  # a division in 128 bits takes 240, but only the rows of few people need it
# For each character that a function reads or writes.
_CHARACTERS = {
    **dict.fromkeys(TEXT, 4.0),
    **dict.fromkeys(("length", "len", "substr", "substring", "starts_with", "prefix"), 0.5),
    **dict.fromkeys(("trim", "ltrim", "rtrim", "lpad", "rpad", "translate", "reverse"), 15),
    "strip_accents": 30,
}
_OPERATORS: dict[type[Expr], float] = {exp.DPipe: 1, exp.Like: 0.7, exp.ILike: 3}
_RETRIED = 1.0  # for each character of a text, times each of its pattern
_GLOBAL_REPLACE, _OPEN_STATE = 150, 40
_FEW_OPEN_STATES = 12  # with more, the states of RE2's automaton may not fit its cache
_OPEN = re.compile(r"(?:\[[^\]]*\]|\\[dwsp]|[.)])(?:\{(?:\d*,)?(\d{1,4}),?\})?", re.IGNORECASE)


class Cost(NamedTuple):
    operations: float = 0
    nanoseconds: float = 0
    width: float = 0  # of its value, if that may be text
    is_zoned: bool = False
    varies: bool = False  # or else the engine computes it once


class Expression:
    """A tree, with those of its parts that are outside its subqueries."""

    def __init__(self, tree: Expr) -> None:
        self.tree, self.columns, self.queries = tree, list[exp.Column](), list[exp.Query]()
        self.calls, self.sorts = list[Expr](), list[Expr]()  # aggregates; windows and orders
        for node in (found := [tree]):  # it grows
            if isinstance(node, exp.Column):
                self.columns.append(node)
            elif isinstance(node, exp.Query):
                self.queries.append(node)
            else:
                found += _children(node)
                if isinstance(node, exp.AggFunc) or called(node) in AGGREGATES:
                    self.calls.append(node)
                elif isinstance(node, exp.Window | exp.Order) and not is_serial(node):
                    self.sorts.append(node)
        self.read = self.columns + [c for q in self.queries for c in find_all(q, exp.Column)]

    @property
    def aggregates(self) -> list[Expr]:
        """Its calls on the rows of a group, and not of a window."""
        return [call for call in self.calls if not call.find_ancestor(exp.Window)]


def cost(node: Expr, describe: Callable[[exp.Column], Column]) -> Cost:
    """Without its subqueries. Every branch of a CASE, an AND or an OR is taken to be computed."""
    match node:
        case exp.Alias():
            return cost(node.this, describe)
        case exp.Column():
            column = describe(node)
            return Cost(0, 0, column.width, column.is_zoned, True)
        case exp.Literal():
            return Cost(width=len(node.name) * node.is_string)
        case exp.Query():
            return Cost(varies=True)
    parts = [*map(cost, _children(node), repeat(describe))] or [Cost()]
    operations, nanoseconds, widths, zoned, varying = zip(*parts, strict=True)
    name, to = called(node), _type_of(node)
    is_zoned = any(zoned) or name in ("timezone", "to_timestamp") or to in _ZONED_TYPES
    if to in ("TEXT", "VARCHAR") or name in TEXT or isinstance(node, exp.DPipe):
        width = max(NARROWEST, evaluated(length_of(node, widths)))
    else:
        width = 0 if to or isinstance(node, exp.Predicate) else max(widths)
    if not any(varying):
        return Cost(width=width, is_zoned=is_zoned)
    own = _CALLS.get(name, 0) + _per_character(node, name) * max(width, *widths)
    own += _RETRIED * widths[0] * widths[1] if _tries_again(node, name) else 0
    own += _ZONED * (is_zoned and bool(to or name in DATES or isinstance(node, exp.Add | exp.Sub)))
    own += _TEXT_CAST * (bool(to) and bool(width) != any(widths))
    own += _SCALING_DOWN * (isinstance(node, exp.IntDiv) and varying[-1])
    steps = len(parts) / 2 if isinstance(node, exp.In) else 1
    return Cost(steps + sum(operations), own + sum(nanoseconds), width, is_zoned, True)


def gathers(call: Expr) -> bool:
    """Whether an aggregate holds its rows, and not only a running total."""
    return (
        bool(called(call) not in _RUNNING and called(call)) or call.find(exp.Distinct) is not None
    )


def _children(node: Expr) -> list[Expr]:
    return [n for n in node.iter_expressions() if type(n) not in (exp.Identifier, exp.DataType)]


def _type_of(node: Expr) -> str:
    """The type that a cast gives, or "" if it is no cast."""
    return (node.to.text("kind") or node.to.this.name) if isinstance(node, exp.Cast) else ""


def _tries_again(node: Expr, name: str) -> bool:
    """Whether a LIKE tries its pattern anew at each place of the text, and does not search."""
    if not (isinstance(node, exp.Like | exp.ILike) or name.endswith("like_escape")):
        return False
    pattern = _children(node)[1]
    if not isinstance(pattern, exp.Literal):
        return True
    is_searched = isinstance(node, exp.Like) and "_" not in pattern.name
    return "%" in pattern.name.rstrip("%") and not is_searched


def _per_character(node: Expr, name: str) -> float:
    if not name.startswith("regexp_"):
        return _CHARACTERS.get(name) or _OPERATORS.get(type(node), 0)
    _, pattern, *rest = (each.name for each in node.expressions)
    states = sum(int(repeats or 1) for repeats in _OPEN.findall(pattern))
    rate = (
        _OPEN_STATE * states if states > _FEW_OPEN_STATES else _CHARACTERS[name] + len(pattern) / 4
    )
    return rate + _GLOBAL_REPLACE * any("g" in options for options in rest[1:])
