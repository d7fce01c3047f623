"""Print a plan: the very object that would be run."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from fractions import Fraction

from dpsql.privacy import noise
from dpsql.privacy.gaussian import LENGTH_SHARE, Converted
from dpsql.privacy.split_votes import VOTE
from dpsql.privacy.tally import Shape, Tally, grid
from dpsql.rewrite import winners
from dpsql.rewrite.forecast import forecasts, legend
from dpsql.rewrite.measure import with_grids, with_open_grids
from dpsql.rewrite.plan import Plan
from dpsql.rewrite.search import described
from dpsql.rewrite.steps import (
    VOTES,
    ChooseNoise,
    FindQuantiles,
    LearnLimits,
    LearnRanges,
    Measure,
    NoisyTable,
    SelectGroups,
)
from dpsql.sql.trees import indented


def explain(plan: Plan, translations: Mapping[str, str | None]) -> list[str]:
    """`translations` has each table's private rows in the engine's own SQL, if it has its own."""
    lines = [f"Cost: {plan.cost}" if plan.cost.epsilon else "Cost: free, as no private row is read"]
    if plan.late_delta:
        lines[0] += f", and δ = {plan.late_delta:.10g} only if Gaussian noise proves the smaller"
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
        lines += _table(table)
        if translation := translations.get(table.name):
            lines += ["", "Each round is translated for the engine. There the private rows are:"]
            lines += (f"    {line}" for line in translation.splitlines())
    return [*lines, "", "Release, on noisy and public tables only:", *indented(plan.release)]


def _table(table: NoisyTable) -> Iterator[str]:
    if table.keys:
        yield "Groups: " + ("selected" if table.groups is None else f"{len(table.groups)}, public")
    learners = (step for step in table.rounds if isinstance(step, LearnRanges | LearnLimits))
    learning = {lesson.tally for step in learners for lesson in step.lessons.values()}
    known = {n: tally for n, tally in table.tallies.items() if n not in learning}
    for number, step in enumerate(table.rounds, 1):
        yield ""
        match step:
            case SelectGroups(ballot=ballot):
                cost = f"{_share(step.epsilon)}, δ = {float(ballot.delta):g}"
                yield from [f"Round {number}, select groups: {cost}", *_selection(step)]
                if VOTES in known:
                    yield f"  the noisy votes are tally {VOTES}, {known[VOTES].label}"
                continue
            case winners.ChooseWinners():
                yield from [f"Round {number}, choose winners:", *winners.explain(step)]
                continue
            case LearnRanges(sql, lessons) | LearnLimits(sql, lessons):
                ranges = isinstance(step, LearnRanges)
                yield f"Round {number}, learn {'ranges' if ranges else 'limits on a person'}:"
                for lesson in lessons.values():
                    n = lesson.tally
                    yield f"  tally {n}, {table.tallies[n].label}: up to {_share(lesson.epsilon)}"
                yield "  sensitivity 1 (each person is in one bin), noisy counts and a noisy max"
                yield "  what is not needed of that ε goes to the tally"
                if isinstance(step, LearnLimits) and step.ahead:
                    yield "  it also adds up what the next measure would give under likely limits"
                    sql = step.ahead
                sql = with_open_grids(sql, table.tallies)
            case ChooseNoise():
                yield f"Round {number}, choose the noise of {_listed(step.tallies)}:"
                yield from _choice(step, table.tallies)
                yield from indented(step.sql) if step.sql else ()
                continue
            case Measure(sql, numbers, by_length):
                yield f"Round {number}, measure:"
                yield from _tallies({n: table.tallies[n] for n in numbers}, learning)
                if by_length:
                    yield from (
                        *indented(with_grids(sql, known)),
                        "  or, once a length is limited:",
                    )
                sql = with_grids(by_length or sql, known)
            case FindQuantiles(sql):
                yield f"Round {number}, find quantiles of tally {step.tally}:"
                yield from described(step)
                sql = with_grids(sql, known)
        yield from indented(sql)
    for output in table.outputs:
        statistic = output.statistic.name.lower()
        yield f"  {table.name}.{output.field.name} = {statistic} from tally {output.tally}"
    if table.sets is not None:
        sets = (", ".join(table.keys[i].name for i in each) for each in table.sets)
        yield f"  totals by {', '.join(f'({each})' for each in sets)}, from the same noisy terms"


def _selection(step: SelectGroups) -> Iterator[str]:
    ballot, split = step.ballot, step.split
    if not split or split.poll:
        yield (
            f"  sensitivity {ballot.votes} (votes a person), discrete Laplace noise of scale "
            f"{noise.scale(ballot.votes, ballot.epsilon):.4g} that is under the threshold "
            f"{ballot.threshold}"
        )
        yield from indented(step.sql)
    if split and step.split_sql:
        if split.poll:
            yield (
                f"  or, if a noisy count ({_share(split.poll)}, sensitivity 1) finds most people "
                f"in {split.many} groups or more:"
            )
        yield (
            f"  L2 sensitivity 1 (a person splits a vote), discrete Gaussian noise of scale "
            f"{noise.deviation(1, split.rho):.4g}, threshold {split.threshold / VOTE:.4g}"
        )
        yield from indented(step.split_sql)


def _choice(step: ChooseNoise, tallies: Mapping[int, Tally]) -> Iterator[str]:
    if step.by_length:
        yield (
            f"  {_listed(step.by_length)} may spend up to {LENGTH_SHARE} of ε on an L2 limit on a "
            "person: a noisy max, sensitivity 1"
        )
    least = float(step.rate.rho(sum((tallies[n].epsilon for n in step.tallies), Fraction(0))))
    delta = f" and δ = {float(step.rate.delta):g}" if isinstance(step.rate, Converted) else ""
    yield f"  if its mean error is the smaller, it is discrete Gaussian, for the same ε{delta},"
    yield f"  of scale (L2 limit) / √(2ρ); the ε below is worth ρ = {least:.4g} in all"


def _listed(numbers: Iterable[int]) -> str:
    return ", ".join(f"tally {n}" for n in numbers)


def _tallies(tallies: Mapping[int, Tally], learning: Collection[int]) -> Iterator[str]:
    for n, tally in tallies.items():
        yield f"  tally {n}, {tally.label}: {_share(tally.epsilon)}" + " or more" * (n in learning)
        for values in tally.ranges if tally.shape.needs_range else ():
            days = " (days since 1970)" if tally.spacing.days else ""
            yield f"    values: {values if values.finite else 'a learned range'}{days}"
        more = ", for each distinct value" * tally.distinct + ", or 1 if there is none" * tally.gaps
        yield f"    terms: {tally.shape.value}{more}"
        if not tally.has_range or tally.rows is None:
            yield f"    sensitivity $limit_{n} steps, from what earlier rounds learn"
            yield f"    discrete Laplace noise of scale $limit_{n} / ε"
            continue
        steps = grid(tally)
        unit = steps.factor if tally.shape is Shape.SUM else steps.row
        scale = noise.scale(steps.limit, tally.epsilon) / unit
        less = " or less" * (n in learning)
        yield f"    sensitivity {steps.limit / unit:.10g} ({steps.limit} on the grid){less}"
        yield f"    discrete Laplace noise of scale {scale:.6g}{less}"


def _share(epsilon: Fraction) -> str:
    return f"ε = {float(epsilon):.4g}"
