"""Print a plan: the very object that would be run."""

from collections.abc import Iterator, Mapping
from fractions import Fraction

from dpsql.privacy import noise
from dpsql.privacy.tally import Shape, Tally, grid
from dpsql.rewrite.measure import with_grids
from dpsql.rewrite.plan import Plan
from dpsql.rewrite.steps import LearnLimits, LearnRanges, Measure, NoisyTable, SelectGroups
from dpsql.sql.trees import Expr, to_sql


def explain(plan: Plan) -> list[str]:
    lines = [f"Cost: {plan.cost}" if plan.cost.epsilon else "Cost: free, as no private row is read"]
    for table in plan.tables:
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
                for n, lesson in lessons.items():
                    yield f"  tally {n}, {table.tallies[n].label}: {_share(lesson.epsilon)}"
                yield "  sensitivity 1 (each person is in one bin), a noisy count and a noisy max"
                sql = with_grids(sql, table.tallies)
            case Measure(sql):
                yield f"Round {number}, measure:"
                yield from _tallies(table.tallies, known)
                sql = with_grids(sql, known)
        yield from _sql(sql)
    for output in table.outputs:
        statistic = output.statistic.name.lower()
        yield f"  {table.name}.{output.field.name} = {statistic} from tally {output.tally}"


def _tallies(tallies: Mapping[int, Tally], known: Mapping[int, Tally]) -> Iterator[str]:
    for n, tally in tallies.items():
        yield f"  tally {n}, {tally.label}: {_share(tally.epsilon)}"
        if not tally.shape.counts:
            yield f"    values: {tally.values if tally.values.finite else 'a learned range'}"
        yield f"    terms: {tally.shape.value}"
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
