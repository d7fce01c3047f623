"""Print a plan: the very object that would be run."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from fractions import Fraction
from typing import assert_never

from dpsql.analysis.aggregation import Work
from dpsql.kernel import calibration
from dpsql.kernel.calibration import VOTE
from dpsql.mechanisms import radius, subsamples
from dpsql.mechanisms.gaussian import LENGTH_SHARE, Converted
from dpsql.mechanisms.quantiles import MAX_LEVELS, PARTS, band
from dpsql.mechanisms.tally import Shape, Tally, grid
from dpsql.rewrite.forecast import forecasts, legend
from dpsql.rewrite.measure import with_grids, with_open_grids
from dpsql.rewrite.plan import Plan
from dpsql.rewrite.rounds import (
    LIMIT_SHARE,
    VOTES,
    ChooseNoise,
    ChooseWinners,
    CountLeftOut,
    FindQuantiles,
    LearnLimits,
    LearnRanges,
    Measure,
    NoisyTable,
    SelectGroups,
)
from dpsql.rewrite.winners import ROW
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
            lines += ["", "Each round is translated for the engine. There the private rows are:"]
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
    learners = (step for step in table.rounds if isinstance(step, LearnRanges | LearnLimits))
    learning = {lesson.tally for step in learners for lesson in step.lessons.values()}
    known = {n: tally for n, tally in table.tallies.items() if n not in learning}
    for number, step in enumerate(table.rounds, 1):
        yield ""
        match step:
            case CountLeftOut(sql):
                yield f"Round {number}, count the people who are left out: {_share(step.epsilon)}"
                yield "  no other round sees them, so that ε is not added to the others'"
                yield "  sensitivity 1, discrete Laplace noise of scale 1 / ε"
            case SelectGroups(ballot=ballot):
                cost = f"{_share(step.epsilon)}, δ = {float(ballot.delta):g}"
                yield from [f"Round {number}, select groups: {cost}", *_selection(step)]
                if VOTES in known:
                    yield f"  the noisy votes are tally {VOTES}, {known[VOTES].label}"
                continue
            case ChooseWinners():
                yield from [f"Round {number}, choose winners:", *_winners(step)]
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
                yield from _quantiles(step)
                sql = with_grids(sql, known)
            case _:
                assert_never(step)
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
            f"{calibration.scale(ballot.votes, ballot.epsilon):.4g} that is under the threshold "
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
            f"{calibration.deviation(1, split.rules.rho):.4g}, "
            f"threshold {split.rules.threshold / VOTE:.4g}"
        )
        yield from indented(step.split_sql)


def _winners(step: ChooseWinners) -> Iterator[str]:
    """What the round may do, in order. Which of it is done follows from released values."""

    def part(share: Fraction) -> str:
        return f"up to {_share(step.epsilon * share)}, sensitivity 1, noisy counts and a noisy max"

    score, places = step.ranking.score, step.ranking.places
    one = f"{score.operand.values.high:g}" if step.is_sum else "1"
    limit, cap = (f"{n} × {one}" if n else None for n in (step.limit, step.cap))
    yield f"  {score.label}: {_share(step.epsilon)}; a weight of {one} is {ROW} steps"
    if step.learns_limit:
        yield from [
            f"  learn a limit on a person: {part(LIMIT_SHARE)}",
            *indented(step.learn_limit),
        ]
    if not cap and not step.side_by_side:
        yield f"  learn a cap on a person in one group, if that may pay: {part(step.cap_share)}"
        yield from indented(step.learn_cap)
    limit, cap = limit or "the limit", cap or "the cap"
    if step.side_by_side:
        yield f"  with the ε left, a noisy max in each group: sensitivity {limit} in all"
    else:
        yield (
            f"  with the ε left, a noisy max for each place: sensitivity {cap} in each group, "
            f"exponential noise of scale {places} × sensitivity / ε"
        )
        yield from indented(step.capped)
        if not (step.limit or step.needs_limit):
            return
        yield (
            f"  or, where they rank better, totals: sensitivity {limit} in all, "
            "discrete Laplace noise of scale sensitivity / ε"
        )
    yield from indented(step.scaled)


def _quantiles(step: FindQuantiles) -> Iterator[str]:
    cost = _share(step.epsilon)
    if any(quantile.of for quantile in step.quantiles):
        for label in step.quantiles.values():
            yield f"  {label}: {cost}, sensitivity {subsamples.BAND} × the groups a person is in"
        yield "  sample-and-aggregate: a person changes one random bucket in each of their groups,"
        yield "  and is kept in as many groups as the tally's limit allows"
        yield (
            f"  a noisy max for the median of the buckets' values at 1 to {subsamples.MAX_LEVELS} "
            "levels, which share that ε equally"
        )
        return
    for quantile, label in step.quantiles.items():
        width = Fraction(band(round(quantile.place * PARTS)), PARTS)
        yield f"  {label}: {cost}, sensitivity {float(width):.3g} × the tally's"
        if quantile.has_interval:
            yield (
                f"    of which {_share(step.epsilon * radius.SHARE)} for its interval, by a "
                "noisy max over radii at that sensitivity,"
            )
            yield "    unless the noisy counts show it to be needless or hopeless"
    yield f"  a noisy max over buckets at 1 to {MAX_LEVELS} levels, which share the rest equally"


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
        scale = calibration.scale(steps.limit, tally.epsilon) / unit
        less = " or less" * (n in learning)
        yield f"    sensitivity {steps.limit / unit:.10g} ({steps.limit} on the grid){less}"
        yield f"    discrete Laplace noise of scale {scale:.6g}{less}"


def _share(epsilon: Fraction) -> str:
    return f"ε = {float(epsilon):.4g}"
