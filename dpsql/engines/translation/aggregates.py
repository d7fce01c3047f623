"""Aggregates, over a group or a window. None adds up floats, which could overflow."""

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from dpsql.analysis.syntax.calls import Call
from dpsql.analysis.syntax.functions import AGGREGATES
from dpsql.engines.translation.dialect import Term
from dpsql.engines.translation.formulas import SYNONYMS
from dpsql.engines.translation.values import Unsupported, Value, is_exact, no_lists
from dpsql.engines.translation.writer import Writer
from dpsql.sql.trees import Expr, called
from dpsql.sql.types import NULL_TYPE, Kind, kind

_AGGREGATES = AGGREGATES | {"bit_or"}
_AS_EXTREMES = {"bool_and": "min", "bool_or": "max"}
_RANKED_AS = {"BOOLEAN": "INTEGER", "UUID": "VARCHAR"}


def is_over_rows(node: Expr) -> bool:
    return isinstance(node, exp.Filter | exp.Window) or called(node) in _AGGREGATES


def has_aggregates(node: Expr) -> bool:
    """Or windows, outside its subqueries."""
    return any(map(is_over_rows, node.walk(prune=lambda part: isinstance(part, exp.Query))))


def aggregate(writer: Writer, parts: Call, over: str = "") -> Value:
    inner, name = below(writer), SYNONYMS.get(parts.name, parts.name)
    values = [inner.value(argument) for argument in parts.arguments] or [inner.literal(1)]
    if name in ("grouping", "grouping_id"):
        bits = (f"{2**i} * grouping({key.sql})" for i, key in enumerate(reversed(values)))
        return writer.typed(" + ".join(bits), "BIGINT")
    condition = inner.value(parts.condition) if parts.condition else None
    (value, *rest) = values
    if (
        rest
        or value.type.endswith("[]")
        or (over and (parts.distinct or name in ("first", "last", "any_value")))
    ):
        raise Unsupported(f"this use of `{parts.name}`")
    if name in ("first", "last", "any_value") and (parts.order or name != "any_value"):
        return _picked(inner, name, value, terms(inner, parts.order), condition)
    if condition:
        value = inner.formula("CASE WHEN $0 THEN $1 END", condition, value)

    def of(function: str, sql: str) -> str:
        return f"{function}({'DISTINCT ' * parts.distinct}{sql}){over}"

    if name == "count":
        return Value(of(name, "*" if value.filled and not parts.distinct else value.sql), "BIGINT")
    if name in ("list", "array_agg"):
        return Value(of(writer.dialect.gather, value.sql), f"{value.type}[]")
    if name == "bit_or" and value.type == "BIGINT":
        return Value(of(name, value.sql), "BIGINT")
    if value.type == NULL_TYPE:
        value = inner.cast(value, "INTEGER")
    if name in ("sum", "avg", "count_if") and (is_exact(value.type) or value.type == "BOOLEAN"):
        value = inner.cast(value, "INTEGER") if value.type == "BOOLEAN" else value
        summed = of("sum", writer.dialect.summand(value))
        total = writer.typed(summed, writer.type_of("sum", [value]))
        count = Value(of("count", value.sql), "BIGINT")
        return writer.formula("$0 / $1", total, count) if name == "avg" else total
    name = _AS_EXTREMES.get(name, "min" if name == "any_value" else name)
    if name in ("min", "max") and value.type == "BLOB" and not over:  # an engine may have neither
        order = [Term(value.sql, value.type, name == "max", False)]
        return Value(writer.dialect.first(value, order, None), value.type)
    if name in ("min", "max") and kind(value.type) is not Kind.OTHER:
        ranked = inner.cast(value, _RANKED_AS.get(value.type, value.type))
        extreme = Value(of(name, inner.sortable(ranked)), ranked.type, digits=ranked.digits)
        return writer.cast(extreme, value.type)
    raise Unsupported(f"`{parts.name}` of one person's values of type {value.type}")


def field_of_least(writer: Writer, least: Expr, name: str) -> Value:
    """struct_extract(min(struct_pack(...)), name)"""
    inner, (packed,) = below(writer), least.expressions
    fields = {
        part.name: inner.value(part.expression if isinstance(part, exp.PropertyEQ) else part)
        for part in packed.expressions
    }
    order = [Term(inner.sortable(each), each.type, False, False) for each in fields.values()]
    return _picked(inner, "first", fields[name], order, None)


def terms(writer: Writer, order: Sequence[Expr]) -> list[Term]:
    """Equal intervals are held alike, so their texts need not settle a tie."""
    found: dict[str, Term] = {}
    for each in order:
        key = each.this if isinstance(each, exp.Ordered) else each
        inner = writer.value(key.this) if isinstance(key, exp.TryCast) else None
        if inner and inner.type == "INTERVAL" and inner.sql in found:
            continue
        no_lists([value := writer.value(key)])
        flags = (bool(each.args.get(flag)) for flag in ("desc", "nulls_first"))
        found.setdefault(value.sql, Term(writer.sortable(value), value.type, *flags))
    return list(found.values())


def below(writer: Writer) -> Writer:
    """The writer of an aggregate's arguments."""
    return replace(writer, depth=0)


def _picked(
    writer: Writer, name: str, value: Value, order: Sequence[Term], condition: Value | None
) -> Value:
    if not order or kind(value.type) is Kind.OTHER:
        raise Unsupported(f"this use of `{name}`")
    if name == "last":
        order = [Term(t.sql, t.type, not t.descending, not t.nulls_first) for t in order]
    if name == "any_value":
        condition = writer.formula(
            "$0 AND NOT $1 IS NULL", condition or writer.literal(True), value
        )
    sql = writer.dialect.first(value, order, condition.sql if condition else None)
    return Value(sql, value.type, digits=value.digits)
