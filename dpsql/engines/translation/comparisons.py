"""Comparisons, and the one type that their sides are first cast to."""

from collections.abc import Sequence

from sqlglot import exp

from dpsql.engines.translation.values import Unsupported, Value, is_exact
from dpsql.engines.translation.writer import Writer
from dpsql.sql.trees import Expr
from dpsql.sql.types import NULL_TYPE, Kind, kind

SIGNS: dict[type[Expr], str] = {
    exp.EQ: "=",
    exp.NEQ: "<>",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.GT: ">",
    exp.GTE: ">=",
}


def compared(writer: Writer, sign: str, a: Value, b: Value) -> Value:
    a, b = alike(writer, [a, b])
    first = a.sql if sign in ("=", "<>") else writer.sortable(a)
    return Value(f"({first} {sign} {b.sql})", "BOOLEAN")


def same(writer: Writer, a: Value, b: Value) -> Value:
    """IS NOT DISTINCT FROM."""
    a, b = alike(writer, [a, b])
    if a.type != b.type:  # exact numbers, which may have no type in common
        return writer.formula("coalesce($0 = $1, $0 IS NULL AND $1 IS NULL)", a, b)
    return Value(writer.dialect.same(a, b), "BOOLEAN")


def among(writer: Writer, value: Value, listed: Sequence[Value]) -> Value:
    def tested(inner: Writer, values: Sequence[Value]) -> Value:
        first, *rest = values
        return Value(f"({first.sql} IN ({', '.join(each.sql for each in rest)}))", "BOOLEAN")

    values = alike(writer, [value, *listed])
    repeats = 1 + sum(not each.constant for each in listed)  # as an engine may expand it
    return writer.sharing(values, tested, [repeats, *[1] * len(listed)])


def alike(writer: Writer, values: Sequence[Value]) -> list[Value]:
    """Exact numbers are compared as they are, and so is a date with a constant midnight."""
    if all(is_exact(value.type) for value in values):
        return list(values)
    others = [v for v in values if v.type not in ("VARCHAR", NULL_TYPE)] or values
    if all(value.type == "DATE" or _is_midnight(value) for value in values):
        return [writer.cast(value, "DATE") for value in values]
    type_ = common_type(writer, others)
    return [writer.cast(value, type_) for value in values]


def in_one_type(writer: Writer, values: Sequence[Value]) -> list[Value]:
    """As the results of a CASE are."""
    type_ = common_type(writer, values)
    return [writer.cast(value, type_) for value in values]


def common_type(writer: Writer, values: Sequence[Value]) -> str:
    unlike = {(value.type, bool(value.constant)): value for value in values}
    types = {value.type for value in values} - {NULL_TYPE} or {NULL_TYPE}
    if any(kind(type_) is Kind.OTHER for type_ in types - {NULL_TYPE}):
        raise Unsupported("a list as a value")
    if len(types) == 1:
        return types.pop()
    numbers = [v for v in values if v.text and is_exact(v.type)]  # whose digits matter
    ends = (end(numbers, key=lambda v: float(v.text or 0)) for end in (min, max) if numbers)
    return writer.type_of("coalesce", [*unlike.values(), *ends])


def _is_midnight(value: Value) -> bool:
    return value.type == "TIMESTAMP" and (value.text or "").endswith(" 00:00:00")
