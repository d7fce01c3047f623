"""Aggregates across people, each with what is needed to judge it."""

from differential.expressions import condition, number, plain_number
from differential.model import Output


def aggregate(draw, rows):
    rules = [*[_count, _sum, _mean] * 3, _spread, _spread, _distinct, _quantile, _quantile, _fit]
    return draw.apply(rules, rows, _filter(draw, rows))


def simple_aggregate(draw, rows):
    """One that is accurate enough to compute with."""
    return draw.apply([_count, _sum, _mean], rows, _filter(draw, rows))


def _filter(draw, rows):
    return f" FILTER (WHERE {condition(draw, rows)})" if draw.chance(0.15) else ""


def _count(draw, rows, only):
    return Output(f"COUNT({draw.pick('*', draw.choice(rows.columns).sql)}){only}", "count")


def _sum(draw, rows, only):
    x = number(draw, rows)
    return Output(f"SUM({x.sql}){only}", "sum", 4 * x.size)


def _mean(draw, rows, only):
    x = number(draw, rows)
    return Output(f"AVG({x.sql}){only}", "value", x.size)


def _spread(draw, rows, only):
    x, name = number(draw, rows), draw.pick("VAR_POP", "VAR_SAMP", "STDDEV_POP", "STDDEV")
    return Output(f"{name}({x.sql}){only}", "value", x.size**2 if "VAR" in name else x.size)


def _distinct(draw, rows, only):
    if draw.chance(0.7):
        x = draw.choice(rows.columns)
        return Output(f"COUNT(DISTINCT {x.sql}){only}", "count" if x.link == "person" else "rough")
    x = plain_number(draw, rows)
    return Output(f"{draw.pick('SUM', 'AVG')}(DISTINCT {x.sql}){only}", "rough", x.size)


def _quantile(draw, rows, only):
    x, rank = number(draw, rows), draw.pick(0.1, 0.25, 0.5, 0.9)
    method = draw.pick("cont", "disc")
    sql, rank = draw.pick(
        (f"MIN({x.sql})", 0),
        (f"MAX({x.sql})", 1),
        (f"MEDIAN({x.sql})", 0.5),
        (f"quantile_{method}({x.sql}, {rank})", rank),
        (f"percentile_{method}({rank}) WITHIN GROUP (ORDER BY {x.sql})", rank),
    )
    return Output(sql + only, "quantile", x.size, f"list({x.sql}){only}", rank)


def _fit(draw, rows, only):
    """A slope or a correlation means nothing without enough rows that differ in both values."""
    y, x = number(draw, rows), number(draw, rows)
    pair = f"({y.sql}, {x.sql}){only}"
    if draw.chance(0.15):
        return Output(f"REGR_COUNT{pair}", "count")
    if draw.chance(0.35):
        name, size = draw.pick(
            ("COVAR_POP", x.size * y.size),
            ("COVAR_SAMP", x.size * y.size),
            ("REGR_AVGX", x.size),
            ("REGR_AVGY", y.size),
        )
        return Output(name + pair, "value", size)
    name, size = draw.pick(
        ("CORR", 1), ("REGR_R2", 1), ("REGR_SLOPE", y.size / x.size), ("REGR_INTERCEPT", y.size)
    )
    varied = " AND ".join(
        f"{squares}{pair} > {(column.size / 10) ** 2:e} * greatest(REGR_COUNT{pair}, 20)"
        for squares, column in (("REGR_SXX", x), ("REGR_SYY", y))
    )
    return Output(name + pair, "fit", size, f"CASE WHEN {varied} THEN {0.02 * size:e} END")
