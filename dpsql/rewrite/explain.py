"""Print a plan: the very object that would be run."""

from collections.abc import Iterator, Mapping
from fractions import Fraction

from dpsql.privacy import noise
from dpsql.privacy.quantiles import MAX_LEVELS
from dpsql.privacy.tally import Shape, Tally, grid
from dpsql.rewrite.measure import with_grids
from dpsql.rewrite.plan import Plan
from dpsql.rewrite.steps import (
    FindQuantiles,
    LearnLimits,
    LearnRanges,
    Measure,
    NoisyTable,
    SelectGroups,
)
from dpsql.sql.trees import Expr, to_sql


def explain(plan: Plan) -> list[str]:
    lines = [f"Cost: {plan.cost}" if plan.cost.epsilon else "Cost: free, as no private row is read"]
    for table in plan.tables:
        lines += ["", f"Table {table.name}"] if len(plan.tables) > 1 else []
        for name, query in plan.inputs[table.name].handed.items():
            lines += [f"Hand the engine {name}, from noisy and public tables only:", *_sql(query)]
        lines += _table(table)
    return [*lines, "", "Release, on noisy and public tables only:", *_sql(plan.release)]


def _table(table: NoisyTable) -> Iterator[str]:
    if table.keys:
        yield "Groups: " + ("selected" if table.groups is None else f"{len(table.groups)}, public")
    known = {n: t for n, t in table.tallies.items() if t.has_range and t.rows is not None}
    for number, step in enumerate(table.rounds, 1):
        yield ""
        match step:
            case SelectGroups(sql, ballot):
                scale = noise.scale(ballot.votes, ballot.epsilon)
                cost = f"{_share(ballot.epsilon)}, δ = {float(ballot.delta):g}"
                yield f"Round {number}, select groups: {cost}"
                yield (
                    f"  sensitivity {ballot.votes} (votes a person), discrete Laplace noise of "
                    f"scale {scale:.4g}, threshold {ballot.threshold}"
                )
            case LearnRanges(sql, lessons) | LearnLimits(sql, lessons):
                ranges = isinstance(step, LearnRanges)
                yield f"Round {number}, learn {'ranges' if ranges else 'limits on a person'}:"
                for lesson in lessons.values():
                    n = lesson.tally
                    yield f"  tally {n}, {table.tallies[n].label}: {_share(lesson.epsilon)}"
                yield "  sensitivity 1 (each person is in one bin), a noisy count and a noisy max"
                sql = with_grids(sql, table.tallies)
            case Measure(sql, numbers):
                yield f"Round {number}, measure:"
                yield from _tallies({n: table.tallies[n] for n in numbers}, known)
                sql = with_grids(sql, known)
            case FindQuantiles(sql):
                yield f"Round {number}, find quantiles of tally {step.tally}:"
                yield from _quantiles(step)
                sql = with_grids(sql, known)
        yield from _sql(sql)
    for output in table.outputs:
        statistic = output.statistic.name.lower()
        yield f"  {table.name}.{output.field.name} = {statistic} from tally {output.tally}"
    if table.sets is not None:
        sets = (", ".join(table.keys[i].name for i in each) for each in table.sets)
        yield f"  totals by {', '.join(f'({each})' for each in sets)}, from the same noisy terms"


def _quantiles(step: FindQuantiles) -> Iterator[str]:
    for quantile, label in step.quantiles.items():
        band = 2 * float(max(quantile.place, 1 - quantile.place))
        yield f"  {label}: {_share(step.epsilon)}, sensitivity {band:.3g} × the tally's"
    yield f"  a noisy max over buckets at 1 to {MAX_LEVELS} levels, which share that ε equally"


def _tallies(tallies: Mapping[int, Tally], known: Mapping[int, Tally]) -> Iterator[str]:
    for n, tally in tallies.items():
        yield f"  tally {n}, {tally.label}: {_share(tally.epsilon)}"
        for values in tally.ranges if tally.shape.needs_range else ():
            days = " (days since 1970)" if tally.spacing.days else ""
            yield f"    values: {values if values.finite else 'a learned range'}{days}"
        yield f"    terms: {tally.shape.value}" + ", for each distinct value" * tally.distinct
        if n not in known:
            yield f"    sensitivity $limit_{n} steps, from what earlier rounds learn"
            yield f"    discrete Laplace noise of scale $limit_{n} / {float(tally.epsilon):.4g}"
            continue
        steps = grid(tally)
        unit = steps.factor if tally.shape is Shape.SUM else steps.row
        scale = noise.scale(steps.limit, tally.epsilon) / unit
        yield f"    sensitivity {steps.limit / unit:.10g} ({steps.limit} on the grid)"
        yield f"    discrete Laplace noise of scale {scale:.6g}"


def _share(epsilon: Fraction) -> str:
    return f"ε = {float(epsilon):.4g}"


def _sql(tree: Expr) -> list[str]:
    return [f"    {line}" for line in to_sql(tree, pretty=True).splitlines()]
