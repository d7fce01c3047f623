"""Plan the round that chooses the winners of a contest, in place of measuring its score."""

from dataclasses import replace
from fractions import Fraction

from sqlglot import exp

from dpsql.analysis.aggregation import MAX_PLACES, Aggregation, Contest
from dpsql.privacy.statistic import Statistic
from dpsql.rewrite import hints, rows
from dpsql.rewrite.rounds import ChooseWinners
from dpsql.rewrite.rows import GROUP, PERSON, grouped, with_steps
from dpsql.sql.trees import Expr, call, cast, literal, named, select, template

ROW = 2**30  # the weight of a row at its largest

# From here on noisy totals are as good as exact. They also show ties, and groups whose score is 0.
_PLENTY = 1000
_MAX_LIMIT = 2**30  # a declared one beyond this would not fit in 64 bits of steps


def split(
    aggregation: Aggregation, epsilon: Fraction, *, selected: bool
) -> tuple[ChooseWinners, Aggregation] | None:
    """The round with its share of `epsilon`, and what is left to measure of the winners."""
    if not isinstance(aggregation, Contest) or epsilon >= _PLENTY:
        return None
    ranking, source = aggregation.ranking, aggregation.source
    if ranking.score not in aggregation.aggregates:  # the votes for the groups have given it
        return None
    has_bar = ranking.mode or (ranking.skips_empty and not selected)
    if ranking.places > MAX_PLACES or (has_bar and not ranking.largest):
        return None  # a noisy min would prefer the empty groups
    ranked = [each for each in aggregation.aggregates if each in (ranking.score, aggregation.size)]
    others = tuple(each for each in aggregation.aggregates if each not in ranked)
    limit = source.max_rows if source.person else 1
    limit = None if limit and limit > _MAX_LIMIT else limit
    steps = _weights(aggregation)
    step = ChooseWinners(
        ranking,
        tuple(each.field.name for each in ranked),
        epsilon / (1 + len({(each.operand, each.quantile) for each in others})),
        limit,
        1 if limit == 1 or ranking.score.statistic is Statistic.PEOPLE else None,
        has_bar,
        ranking.mode and len(aggregation.keys) > 1,
        hints.limit_declaration(source),
        learn_limit=_histogram("sum", steps),
        learn_cap=_histogram("max", steps),
        scaled=_scaled(steps) if source.person else _capped(steps),
        capped=_capped(steps),
    )
    return step, replace(aggregation, aggregates=others)


def _weights(contest: Contest) -> dict[str, exp.Select]:
    """The steps from private rows to `cells`: a person's weight in a group, which is 0 or more."""
    score, x = contest.ranking.score, exp.column("value")
    value = rows.number(score.operand)
    weight = template(
        "CASE WHEN NOT isnan($x) THEN $row END", x=x, row=cast(literal(ROW), "BIGINT")
    )
    if score.statistic is Statistic.SUM:
        value = template("$x * $factor", x=value, factor=ROW / score.operand.values.high)
        weight = template(rows.CLIP, x=x, low=0, high=ROW)
    weight = call("coalesce", weight, literal(0))
    cells = rows.placed(contest, [named(weight, "weight")])
    steps = {"input": rows.input_rows(contest, {x.name: value})}
    if not contest.source.person:
        return steps | {"cells": cells}
    total = call("max" if score.statistic is Statistic.PEOPLE else "sum", exp.column("weight"))
    merged = grouped(select([PERSON.copy(), GROUP.copy(), named(total, "weight")], "clipped"))
    return steps | {"clipped": cells, "cells": merged}


def _histogram(aggregate: str, steps: dict[str, exp.Select]) -> Expr:
    """How many people have their total weight, or their largest, in each bin."""
    size = template("$weight / $row", weight=call(aggregate, exp.column("weight")), row=ROW)
    people = select([named(size, "size")], "cells").group_by("person")
    return with_steps(rows.histograms({1: ("size", "size")}), **steps, people=people)


def _capped(steps: dict[str, exp.Select]) -> Expr:
    score = template("SUM(CASE WHEN weight > $bound THEN $bound ELSE weight END)")
    return with_steps(grouped(select([GROUP.copy(), score], "cells")), **steps)


def _scaled(steps: dict[str, exp.Select]) -> Expr:
    heavy = select([PERSON.copy(), template("SUM(weight) AS total")], "cells").group_by("person")
    weight, total, bound = map(template, ("weight", "total", "$bound"))
    score = call("sum", template(rows.SCALE_DOWN, term=weight, total=total, limit=bound))
    query = grouped(select([GROUP.copy(), score], "cells"))
    query = query.join("heavy", using=["person"], join_type="left")
    heavy = heavy.having(template("SUM(weight) > $bound"))
    return rows.read_once(with_steps(query, **steps, heavy=heavy), "cells")
