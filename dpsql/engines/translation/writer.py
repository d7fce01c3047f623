"""Write constants, primitives and formulas, with no long value written twice."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from functools import cache
from typing import Self

from sqlglot import exp

from dpsql.engines.translation.dialect import Dialect, Use
from dpsql.engines.translation.oracle import Oracle, stand_ins
from dpsql.engines.translation.primitives import ANY, PRIMITIVES
from dpsql.engines.translation.values import DAY, ZONED, Extent, Unsupported, Value
from dpsql.sql.trees import Expr, call, find_all, literal, template, try_cast
from dpsql.sql.types import MOMENTS, NULL_TYPE, Kind, kind

_SHORT = 600  # characters of SQL that cost less to repeat than to name
_SLOT = re.compile(r"\$(\d+)")
_ODD_FLOATS = {"inf": "Infinity", "-inf": "-Infinity", "nan": "NaN", "-nan": "NaN"}
_SAMPLES = {"VARCHAR": "a", "TIMESTAMP": "2001-02-03", ZONED: "2001-02-03"}


@dataclass(frozen=True)
class Writer(ABC):
    dialect: Dialect
    oracle: Oracle
    rehearsals: dict[str, None]  # SQL with no column, which fails if a use of its constant would
    checked: bool = False  # inside TRY. Elsewhere, as on DuckDB, arithmetic cannot overflow
    arguments: Sequence[Value] | None = None  # inside a formula
    depth: int | None = 0  # of named values; None above an aggregate, which cannot be named

    @abstractmethod
    def value(self, node: Expr) -> Value: ...

    @abstractmethod
    def cast(self, value: Value, type_: str) -> Value:
        """NULL where DuckDB's cast would fail."""

    def type_of(self, name: str, values: Sequence[Value]) -> str:
        return self.oracle.type(call(name, *stand_ins(values)), values)

    def typed(self, sql: str, type_: str) -> Value:
        if type_ == "BOOLEAN":
            return Value(f"({sql})", type_)
        return Value(f"CAST({sql} AS {self.dialect.type(_held(type_))})", type_)

    def literal(self, value: object, type_: str | None = None) -> Value:
        return self.constant(try_cast(literal(value), type_) if type_ else literal(value))

    def constant(self, tree: Expr) -> Value:
        """DuckDB computes it, so that it is the same on every engine."""
        text: str | None
        if tree.is_string:
            type_, text = "VARCHAR", tree.name
        elif isinstance(tree, exp.Literal) and tree.name.isdecimal() and len(tree.name) < 10:
            type_, text = "INTEGER", str(int(tree.name))
        elif isinstance(tree, exp.Literal) and re.fullmatch(r"\d{1,19}\.\d{1,19}", tree.name):
            whole, places = map(len, tree.name.split("."))
            type_, text = f"DECIMAL({whole + places},{places})", f"{Decimal(tree.name):f}"
        else:
            type_, text = self.oracle.constant(tree)
        if type_ == "INTERVAL" and text is not None:
            text = self._microseconds(tree)
        size = abs(float(text)) if text and kind(type_) is Kind.FLOAT else math.inf
        digits = abs(math.log10(size or 1)) if size < math.inf else math.inf
        sql = self.dialect.constant(text := portable(text, type_), _held(type_))
        return Value(sql, type_, tree, text, digits, filled=text is not None)

    def primitive(
        self, name: str, *values: Value, type_: str = ANY, reach: Extent | None = None
    ) -> Value:
        entry = PRIMITIVES[name]
        wanted = entry.parameters or [ANY] * len(values)
        form = self.dialect.forms.get(name, entry.standard)
        if form is None or len(values) != len(wanted):
            raise Unsupported(f"`{name}`")
        given = [v if t == ANY else self.cast(v, t) for v, t in zip(values, wanted, strict=True)]
        use = Use(given, type_ if entry.result == ANY else entry.result, reach)
        text = form if isinstance(form, str) else form(use)

        def filled(_: Writer, named: Sequence[Value]) -> Value:
            sql = _SLOT.sub(lambda slot: named[int(slot[1])].sql, text)
            is_plain = kind(use.type) is not Kind.OTHER
            result = self.typed(sql, use.type) if is_plain else Value(f"({sql})", use.type)
            most = Fraction(entry.most)
            return replace(result, within=Extent(-most, most, 0)) if most else result

        if entry.rehearsed:
            made_up = [v if v.constant else self.literal(_SAMPLES[v.type], v.type) for v in given]
            self.rehearsals[filled(self, made_up).sql] = None
        return self.sharing(given, filled, _counts(text, len(given)))

    def formula(self, text: str, *values: Value) -> Value:
        """DuckDB's SQL over $0, $1, ..., whose calls may be of primitives.

        It is as if inside TRY. No part of it may rely on a CASE around it to keep it from failing,
        as an engine can compute a named value or a subquery ahead of that.
        """

        def filled(writer: Writer, named: Sequence[Value]) -> Value:
            return replace(writer, arguments=named, checked=True).value(_parsed(text))

        return self.sharing(values, filled, _counts(text, len(values)))

    def sharing(
        self,
        values: Sequence[Value],
        body: Callable[[Self, Sequence[Value]], Value],
        counts: Sequence[int],
    ) -> Value:
        """The body, which uses each value so many times. Repeats of repeats would grow fast."""
        long = {
            i: value
            for i, (value, count) in enumerate(zip(values, counts, strict=True))
            if count > 1 and len(value.sql) > _SHORT and not value.constant
        }
        if not long or self.depth is None:
            return body(self, values)
        names = {i: f"v{self.depth}_{i}" for i in long}
        named = [replace(v, sql=names.get(i, v.sql)) for i, v in enumerate(values)]
        result = body(replace(self, depth=self.depth + 1), named)
        sql = self.dialect.let({names[i]: value for i, value in long.items()}, result.sql)
        return replace(result, sql=sql)

    def sortable(self, value: Value) -> str:
        return self.dialect.bytewise(value.sql) if value.type == "VARCHAR" else value.sql

    def _microseconds(self, span: Expr) -> str | None:
        months, days, micros = parts_of(span, self.oracle)
        if months or abs(total := days * DAY + micros) >= 2**63:
            raise Unsupported("an interval of months or years that is not added to a date")
        return str(total)


def parts_of(span: Expr, oracle: Oracle) -> tuple[int, int, int]:
    """The months, days and microseconds of a constant interval."""
    parts = """concat_ws(' ', 12 * year($0) + month($0), day($0),
        hour($0) * 3600000000 + minute($0) * 60000000 + microsecond($0))"""
    tree = _parsed(parts).copy()
    for slot in find_all(tree, exp.Placeholder):
        slot.replace(span.copy())
    if not (text := oracle.constant(tree)[1]):
        raise Unsupported("an interval that is NULL")
    months, days, micros = map(int, text.split())
    return months, days, micros


def portable(text: str | None, type_: str) -> str | None:
    """DuckDB's text of a value, as any engine reads it."""
    if text is None:
        return None
    if kind(type_) in MOMENTS and not re.fullmatch(r"-?infinity|\d{4}-[^B]*", text):
        raise Unsupported("a date outside the years 1 to 9999")
    if kind(type_) is Kind.TEXT and "\0" in text:
        raise Unsupported("a text that holds NUL")
    return _ODD_FLOATS.get(text, text) if kind(type_) is Kind.FLOAT else text


def _held(type_: str) -> str:
    return {"INTERVAL": "BIGINT", NULL_TYPE: "INTEGER"}.get(type_, type_)


def _counts(text: str, length: int) -> list[int]:
    slots = _SLOT.findall(text)
    return [slots.count(str(i)) for i in range(length)]


@cache
def _parsed(text: str) -> Expr:
    """A call in lower case stays as it is written, whatever sqlglot knows of its name."""
    tree = template(re.sub(r"\b([a-z]\w*)\(", r"_\1(", text))
    for node in find_all(tree, exp.Anonymous):
        node.set("this", node.name.removeprefix("_"))
    return tree
