"""Print a plan: the very object that would be run."""

from collections.abc import Iterator, Mapping

from dpsql.analysis.aggregation import Work
from dpsql.inference.forecast import forecasts, legend
from dpsql.mechanisms.table import NoisyTable
from dpsql.rewrite.plan import Plan
from dpsql.sql.trees import indented


def explain(plan: Plan, translations: Mapping[str, str | None]) -> list[str]:
    """`translations` has each table's private rows in the engine's own SQL, if it has its own."""
    lines = [f"Cost: {plan.cost}" if plan.cost.epsilon else "Cost: free, as no private row is read"]
    if plan.late_delta:
        lines[0] += f", and δ = {plan.late_delta:.10g} only if Gaussian noise proves the smaller"
    lines += (f"Note: {note}" for note in dict.fromkeys(plan.notes))
    if expected := forecasts(plan):
        lines += ["", "Expected 95% margins:"]
        for each in expected:
            lines.append(f"  {each.label}: {each.margin}" + f" ({each.remark})" * bool(each.remark))
        lines += [*(f"  {line}" for line in legend(expected)), ""]
    for table in plan.tables:
        lines += ["", f"Table {table.name}"] if len(plan.tables) > 1 else []
        for name, query in plan.inputs[table.name].handed.items():
            lines += [
                f"Hand the engine {name}, from noisy and public tables only:",
                *indented(query),
            ]
        lines += [*_work(plan.inputs[table.name].work), *_table(table)]
        if translation := translations.get(table.name):
            lines += [
                "",
                "Each statement is translated for the engine. There the private rows are:",
            ]
            lines += (f"    {line}" for line in translation.splitlines())
    return [*lines, "", "Release, on noisy and public tables only:", *indented(plan.release)]


def _work(work: Work) -> Iterator[str]:
    if work.leaves_out:
        yield (
            f"Work: people are left out whose own rows could grow to over {work.rows:,.0f}, or "
            f"take over {(work.nanoseconds or 0) / 1e9:g} s"
        )
    elif work.fan_out > 10:  # an outer join alone counts as a few
        yield f"Work: one stored row makes at most {work.fan_out:,.0f} rows"


def _table(table: NoisyTable) -> Iterator[str]:
    if table.keys:
        yield "Groups: " + ("selected" if table.groups is None else f"{len(table.groups)}, public")
    for number, mechanism in enumerate(table.mechanisms, 1):
        first, *others = mechanism.explain(table)
        yield from ["", f"Mechanism {number}, {first}", *others]
    for output in table.outputs:
        source = "" if output.quantity is None else f" from quantity {output.quantity}"
        yield f"  {table.name}.{output.field.name} = {output.statistic.name.lower()}{source}"
    if table.sets is not None:
        sets = (", ".join(table.keys[i].name for i in each) for each in table.sets)
        yield f"  totals by {', '.join(f'({each})' for each in sets)}, from the same noisy terms"
