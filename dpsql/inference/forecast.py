"""The 95% margin that each aggregate of a plan will have, as far as public facts tell it.

COUNT(*): ± 6        AVG(age): ± 600 / n        SUM(fee): ± 7.1 × T
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from sqlglot import exp

from dpsql.inference.estimators import expected_margin
from dpsql.mechanisms.table import NoisyTable, Output, Quantity
from dpsql.privacy.accounting import Cost
from dpsql.privacy.range import Range
from dpsql.privacy.statistic import Statistic
from dpsql.rewrite.intervals.rows import sources_of
from dpsql.rewrite.plan import Plan
from dpsql.sql.trees import Expr, called

_UNKNOWNS = {
    "n": "the number of values in the group",
    "s": "their standard deviation",
    "L": "the limit on a person's rows, which is learned as no max_rows gives it",
    "T": "the limit on a person's total, which is learned as no max_rows gives it",
    "R": "the size of the values' range, which is learned as no min and max give it",
}
_VARIANCES = (Statistic.VAR_POP, Statistic.VAR_SAMP)
_DEVIATIONS = (Statistic.STDDEV_POP, Statistic.STDDEV_SAMP)


@dataclass(frozen=True)
class Forecast:
    """The margin is `size`, multiplied and divided by what the policy leaves unknown."""

    label: str
    size: float | None  # None where no formula gives it
    times: tuple[str, ...] = ()
    over: tuple[str, ...] = ()
    remark: str = ""

    def formula(self, size: float) -> str:
        number = f"{size:,.0f}" if 100 <= size < 1e15 else f"{size:.3g}"
        return " / ".join([" × ".join([number, *self.times]), *self.over])

    @property
    def margin(self) -> str:
        return "depends on the data" if self.size is None else f"± {self.formula(self.size)}"


@dataclass(frozen=True)
class Preview:
    cost: Cost
    forecasts: list[Forecast]


def forecasts(plan: Plan) -> list[Forecast]:
    """One for each aggregate, and one for each column of the answer that is a multiple of one."""
    found = {}
    for table in plan.tables:
        quantities = _as_expected(table)
        for each in table.outputs:
            found[table.name, each.field.name] = _forecast(each, table, quantities)
    multiples = []
    for name, value, factor in _columns(plan):
        if (known := found.get(value)) and factor != 1 and known.size:
            multiples.append(replace(known, label=name, size=known.size * factor))
        elif known and factor == 1 and name.isidentifier():
            found[value] = replace(known, label=f"{known.label} AS {name}")
    return [*found.values(), *multiples]


def unknowns(found: Iterable[Forecast]) -> dict[str, str]:
    """The meaning of each letter that they use."""
    used = {name[0] for each in found for name in (*each.times, *each.over)}
    return {name: meaning for name, meaning in _UNKNOWNS.items() if name in used}


def legend(found: Iterable[Forecast]) -> Iterator[str]:
    return (f"{name} is {meaning}." for name, meaning in unknowns(found).items())


def _columns(plan: Plan) -> Iterator[tuple[str, tuple[str, str], float]]:
    """Each column that is a multiple of a table's column, with that table, column and factor."""
    if isinstance(plan.release, exp.Select):
        tables = {each.alias: each.name for each in sources_of(plan.release)}
        for name, item in zip(plan.names, plan.release.expressions, strict=False):
            node, factor = _multiple(item.unalias())
            if isinstance(node, exp.Column) and node.table in tables:
                yield name, (tables[node.table], node.name), factor


def _multiple(node: Expr) -> tuple[Expr, float]:
    """What is left without the numbers that are added or multiplied in, and their factor."""
    inner, number = node.this, node.args.get("expression")
    if isinstance(node, exp.Add | exp.Sub | exp.Mul) and isinstance(inner, exp.Literal):
        inner, number = number, inner
    factor = 1.0
    if called(node) in ("try", "round"):
        inner = node.expressions[0]
    elif not (isinstance(number, exp.Literal) and number.is_number and float(number.name)):
        return node, factor
    elif isinstance(node, exp.Mul | exp.Div):
        factor = float(number.name) if isinstance(node, exp.Mul) else 1 / float(number.name)
    elif not isinstance(node, exp.Add | exp.Sub):
        return node, factor
    found, more = _multiple(inner)
    return found, factor * more


def _as_expected(table: NoisyTable) -> dict[int, Quantity]:
    """The quantities with their usual ε and noise, and with 1 for all that is unknown."""
    quantities = {n: _with_ones(quantity) for n, quantity in table.quantities.items()}
    for mechanism in table.mechanisms:
        quantities |= mechanism.expected(table, quantities)
    return quantities


def _with_ones(quantity: Quantity) -> Quantity:
    l1 = quantity.bounds.l1
    known = quantity.values.finite and not (quantity.bounds_amount and l1 is None)
    return quantity.with_bounds(ranges=(quantity.values if known else Range(0, 1),), l1=l1 or 1)


def _forecast(output: Output, table: NoisyTable, expected: dict[int, Quantity]) -> Forecast:
    if output.quantity is None or output.quantile:
        return Forecast(output.label, None, remark="; ".join(_own_remarks(output, table)))
    statistic, planned = output.statistic, table.quantities[output.quantity]
    counts = statistic in (Statistic.COUNT, Statistic.PEOPLE, Statistic.REGR_COUNT)
    if statistic.paired and not counts:
        remark = "it falls with the group's size, and with how well the values fill their ranges"
        return Forecast(output.label, None, remark=remark)

    terms = planned.vector.terms if output.all_rows else planned.shape.terms
    size = expected_margin(statistic, expected[output.quantity], terms)
    squared = statistic in _VARIANCES + _DEVIATIONS
    times = [] if counts or planned.values.finite else ["R²" if squared else "R"]
    if planned.bounds.l1 is None:
        times = ["T"] if planned.bounds_amount else ["L", *times]
    over = [] if counts or statistic is Statistic.SUM else ["n"]
    if statistic in _DEVIATIONS:
        size, over = size / 2, [*over, "s"]
    return Forecast(output.label, size, tuple(times), tuple(over), _remark(output, table, over))


def _remark(output: Output, table: NoisyTable, over: list[str]) -> str:
    remarks = ["less if the values lie in the middle of their range"] if over else []
    remarks += sorted(_own_remarks(output, table), key=lambda remark: remark.startswith("more"))
    if table.sets is not None:
        remarks.append("more in a total, by the root of its number of groups")
    return "; ".join(remarks)


def _own_remarks(output: Output, table: NoisyTable) -> list[str]:
    found = (remark for each in table.mechanisms for remark in each.remarks(table, output))
    return list(dict.fromkeys(found))
