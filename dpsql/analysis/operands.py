"""Read an aggregate call across people: its statistic, and the value that each row gives it."""

from collections.abc import Collection
from dataclasses import replace

from sqlglot import exp

from dpsql.analysis.aggregation import Aggregate, Operand
from dpsql.analysis.facts import Facts
from dpsql.analysis.functions import STATISTICS
from dpsql.analysis.guard import guard, guard_condition
from dpsql.analysis.ranges import is_whole, value_range
from dpsql.analysis.refusal import refusal
from dpsql.privacy.range import Range
from dpsql.privacy.statistic import Statistic
from dpsql.sql.data import Field
from dpsql.sql.trees import (
    Expr,
    called,
    literal,
    template,
    to_sql,
    unqualified,
)
from dpsql.sql.types import NUMBERS, Kind

_SUPPORTED = "COUNT, SUM, AVG, VAR_POP, VAR_SAMP, STDDEV_POP and STDDEV_SAMP are."


def measured(call: Expr, field: Field, facts: Facts, people: Collection[Expr]) -> Aggregate:
    """`people` are the columns that name the row's person wherever they are not NULL."""
    statistic, value, condition = _parts(call, people)
    operand = _operand(statistic, value, condition, facts)
    return Aggregate(to_sql(unqualified(call)), statistic, operand, field)


def _parts(call: Expr, people: Collection[Expr]) -> tuple[Statistic, Expr, Expr | None]:
    """An aggregate's statistic, its value on each row, and the condition for a row to count."""
    condition = call.expression.this if isinstance(call, exp.Filter) else None
    call = call.this if isinstance(call, exp.Filter) else call
    name = called(call)
    if name not in STATISTICS:
        raise refusal(f"`{name}` of private rows is not supported", call, _SUPPORTED)
    statistic = STATISTICS[name]
    value = call.expressions[0] if call.expressions else exp.Star()
    if isinstance(value, exp.Distinct):
        if name != "count" or value.expressions[0] not in people:
            hint = "COUNT(DISTINCT ...) of the column that names the person is, and so is GROUP BY."
            raise refusal("DISTINCT in an aggregate of private rows is not supported", call, hint)
        return Statistic.PEOPLE, literal(1), condition
    if name in ("count_if", "countif"):
        both = exp.And(this=value.copy(), expression=condition.copy()) if condition else value
        return statistic, literal(1), both
    if name.startswith("count") and (isinstance(value, exp.Star) or value in people):
        return statistic, literal(1), condition
    return statistic, value, condition


def _operand(statistic: Statistic, value: Expr, condition: Expr | None, facts: Facts) -> Operand:
    facts = facts.given(condition)
    number = guard(value, facts.types)
    if facts.kind(value) in NUMBERS | {Kind.BOOLEAN}:
        values, whole = value_range(value, facts), is_whole(value, facts)
    elif statistic is Statistic.COUNT:
        number = template("CASE WHEN NOT $value IS NULL THEN 1 END", value=number)
        values, whole = Range(1, 1), True
    else:
        hint = "Turn it into one, as in epoch(...) or date_diff('day', ...)."
        raise refusal("only numbers can be added up over private rows", value, hint)
    if condition:
        passes = guard_condition(condition, facts.types)
        number = template("CASE WHEN $passes THEN $value END", passes=passes, value=number)
    by_filter = values.finite and not value_range(value, replace(facts, conditions=())).finite
    return Operand(number, values, whole, by_filter and values.low < values.high)
