"""Relations made of public tables and VALUES."""

from dataclasses import replace

from differential.expressions import condition, exact_aggregate
from differential.model import SHARED, Column, Relation, aliased, project, scan, sealed
from differential.world import PUBLIC


def public(draw, link):
    """One item of a FROM clause, which has an id of this sort."""
    rules = [_public_table] * 4 + [_values, _public_subquery, _public_totals, _public_top]
    return draw.until(lambda: draw.apply(rules, link), lambda made: made.ids([link]))


def _public_table(draw, _):
    return scan(draw, PUBLIC)


def _values(draw, link):
    columns = [
        Column("id", "id", link=link),
        Column("tag", "text", words=("red", "blue"), listed=True),
        Column("weight", "number", size=5),
    ]
    rows = (f"({n}, '{draw.pick('red', 'blue')}', {draw.randint(1, 5)})" for n in (1, 2, 2, 3, 7))
    values = aliased(draw, f"(VALUES {', '.join(rows)})", columns)
    return replace(values, source=f"{values.source} (id, tag, weight)")


def _public_subquery(draw, _):
    left = scan(draw, PUBLIC)
    if draw.chance(0.5):
        mine = draw.choice(left.ids(SHARED))
        right = public(draw, mine.link)
        on = f"{mine.sql} = {right.ids([mine.link])[0].sql}"
        source = f"{left.source} {draw.pick('JOIN', 'LEFT JOIN')} {right.source} ON {on}"
        left = Relation(source, left.columns + right.columns, shape="join")
    return sealed(draw, left.where(condition(draw, left)))


def _public_totals(draw, _):
    rows = scan(draw, PUBLIC)
    by = draw.choice(rows.ids(SHARED))
    return project(draw, rows, [by, exact_aggregate(draw, rows)], f" GROUP BY {by.sql}")


def _public_top(draw, _):
    rows = scan(draw, PUBLIC)
    order = ", ".join(f"{column.sql} DESC" for column in reversed(rows.columns))
    return project(draw, rows, rows.columns, f" ORDER BY {order} LIMIT {draw.randint(4, 9)}")
