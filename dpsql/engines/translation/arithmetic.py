"""Arithmetic on numbers, in the type that DuckDB gives the result."""

import itertools
import math
import operator
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction

from sqlglot import exp

from dpsql.engines.translation.values import Extent, Unsupported, Value, extent, extent_of, is_exact
from dpsql.engines.translation.writer import Writer
from dpsql.sql.trees import Expr
from dpsql.sql.types import Kind, kind

# The primitive of each operator on exact numbers, and on doubles.
OPERATORS: dict[type[Expr], tuple[str, str]] = {
    exp.Add: ("add", "plus"),
    exp.Sub: ("subtract", "minus"),
    exp.Mul: ("multiply", "times"),
    exp.Div: ("quotient", "over"),  # its result is never exact
    exp.IntDiv: ("quotient", "over"),
    exp.Mod: ("remainder", "modulo"),
}
_EXACTLY: dict[str, Callable[[Fraction, Fraction], Fraction]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
}
_CANCELLED = 17  # how many more digits a difference can have below the point than its operands


def operate(writer: Writer, operation: type[Expr], a: Value, b: Value, type_: str) -> Value:
    exact, double = OPERATORS[operation]
    if kind(type_) is Kind.FLOAT:
        x, y = (writer.cast(writer.cast(each, type_), "DOUBLE") for each in (a, b))
        if operation is exp.IntDiv:
            y = writer.formula("nullif($0, 0)", y)
        result = replace(writer.primitive(double, x, y), digits=_digits(double, x, y))
        return result if type_ == "DOUBLE" else writer.primitive("double_to_float", result)
    if not is_exact(type_):
        raise Unsupported(f"arithmetic on {a.type} and {b.type}")
    a, b = (each if is_exact(each.type) else writer.cast(each, type_) for each in (a, b))
    reach = _reach(exact, extent_of(a), extent_of(b))
    if kind(type_) is Kind.INTEGER:
        a, b = writer.cast(a, type_), writer.cast(b, type_)
    if extent(type_).holds(reach):
        return replace(writer.primitive(exact, a, b, type_=type_), within=reach)
    return writer.primitive(exact, a, b, type_=type_, reach=reach if writer.checked else None)


def negated(writer: Writer, value: Value) -> Value:
    if is_exact(value.type):
        return operate(writer, exp.Sub, writer.literal(0), value, value.type)
    if value.type == "INTERVAL":
        return replace(negated(writer, replace(value, type="BIGINT")), type="INTERVAL", within=None)
    return writer.cast(replace(writer.primitive("negated", value), digits=value.digits), value.type)


def _reach(name: str, a: Extent, b: Extent) -> Extent:
    scale = a.scale + b.scale if name == "multiply" else max(a.scale, b.scale)
    if name in _EXACTLY:
        pairs = itertools.product((a.low, a.high), (b.low, b.high))
        ends = list(itertools.starmap(_EXACTLY[name], pairs))
        return Extent(min(ends), max(ends), scale)
    if name == "quotient" and b.low < 0:
        return Extent(-a.size, a.size, scale)
    most = b.size if name == "remainder" else a.size
    return Extent(max(min(a.low, Fraction(0)), -most), min(max(a.high, Fraction(0)), most), scale)


def _digits(name: str, x: Value, y: Value) -> float:
    if name in ("plus", "minus"):
        found = max(x.digits, y.digits) + _CANCELLED
    elif name == "times" or (name == "over" and y.text and float(y.text)):
        found = x.digits + y.digits
    else:
        found = math.inf
    return found if found < 300 else math.inf
