"""Subqueries in expressions, and noisy aggregates that are used below another aggregate."""

from differential.expressions import condition, cut, exact_aggregate, key, plain_number
from differential.joins import equal, partner
from differential.model import OFFSET, OWNING, SHARED, Column, Relation, kept, project, scan, sealed
from differential.public import public
from differential.world import PRIVATE, PUBLIC


def subquery_of_same_person(draw, below):
    rows = below(OWNING)
    return _subquery(draw, rows, *partner(draw, rows, below))


def subquery_of_public_rows(draw, below):
    rows = below(SHARED)
    mine = draw.choice(rows.ids(SHARED))
    known = public(draw, mine.link)
    if draw.chance(0.2):
        value = exact_aggregate(draw, known)
        return _test(draw, rows, f"{plain_number(draw, rows).sql} > ({known.select(value.sql)})")
    return _subquery(draw, rows, known, mine, known.ids([mine.link])[0])


def _subquery(draw, rows, other, mine, theirs):
    if draw.chance(0.6):
        other = other.where(condition(draw, other))
    matching = other.where(equal(draw, mine, theirs))
    x, y = plain_number(draw, rows).sql, plain_number(draw, other).sql
    if draw.chance(0.3):
        value = exact_aggregate(draw, other)
        scalar = Column(f"({matching.select(value.sql)})", "number", size=value.size)
        if draw.chance(0.5):
            return project(draw, rows, [*kept(draw, rows)[:4], scalar])
        return _test(draw, rows, f"{scalar.sql} {draw.pick('<', '>=')} {cut(draw, value)}")
    negation = draw.pick("", "", "NOT ")
    test = draw.pick(
        f"{negation}EXISTS ({matching.select(draw.pick('1', '*'))})",
        f"{negation}EXISTS ({matching.where(f'{y} <= {x}').select('1')})",
        f"{mine.sql} {negation}IN ({other.select(theirs.sql)})",
        f"{mine.sql} {draw.pick(negation + 'IN', '= ANY')} ({other.select(theirs.sql)})",
        f"{x} {draw.pick(negation + 'IN', '> ANY', '>= ALL')} ({matching.select(y)})",
    )
    return _test(draw, rows, test)


def _test(draw, rows, test):
    """Put a test in WHERE, under OR, in the select list or in a CASE."""
    match draw.pick("where", "where", "or", "select", "case"):
        case "where":
            return rows.where(test)
        case "or":
            return rows.where(f"({test} OR {condition(draw, rows)})")
        case "select":
            column = Column(f"({test})", "flag", listed=True)
        case _:
            sql = f"CASE WHEN {test} THEN 'hit' ELSE 'miss' END"
            column = Column(sql, "text", words=("hit", "miss"), listed=True)
    return project(draw, rows, [*kept(draw, rows)[:4], column])


def compare_with_everyone(draw, below):
    rows, everyone = below(), scan(draw, PRIVATE)
    x, y = plain_number(draw, rows), plain_number(draw, everyone)
    mean = f"AVG({y.sql}) * {x.size / y.size:.3f}"
    if draw.chance(0.6):
        return _test(draw, rows, f"{x.sql} < ({everyone.select(mean)}) + {OFFSET}")
    bar = project(draw, everyone, [Column(mean, "number")])
    joined = Relation(f"{rows.source}, {bar.source}", rows.columns, rows.filters, "list")
    return joined.where(f"{x.sql} < {bar.columns[0].sql} + {OFFSET}")


def compare_with_group(draw, _):
    name = draw.choice(list(PRIVATE))
    rows, peers = (scan(draw, {name: PRIVATE[name]}) for _ in range(2))
    by, x = draw.until(lambda: key(draw, peers), lambda k: k.listed), plain_number(draw, peers)
    means = project(draw, peers, [by, Column(f"AVG({x.sql})", "number")], " GROUP BY 1")
    theirs, ours = (f"{r.source.split()[-1]}." for r in (peers, rows))
    group, mean = (column.sql for column in means.columns)
    source = f"{rows.source} JOIN {means.source} ON {by.sql.replace(theirs, ours)} = {group}"
    joined = Relation(source, rows.columns, shape="join")
    return joined.where(f"{x.sql.replace(theirs, ours)} < {mean} + {OFFSET}")


def compare_with_same_book(draw, below):
    rows, books = sealed(draw, below(["book"])), scan(draw, {"books": PUBLIC["books"]})
    peers, book = scan(draw, {"lines": PRIVATE["lines"]}), books.ids(["book"])[0]
    x, y = plain_number(draw, rows), plain_number(draw, peers)
    peers = peers.where(equal(draw, peers.ids(["book"])[0], book))
    bar = peers.select(f"{x.size / y.size:.3f} * AVG({y.sql})")
    source = f"{rows.source} JOIN {books.source} ON {equal(draw, rows.ids(['book'])[0], book)}"
    joined = Relation(source, rows.columns + books.columns, shape="join")
    return joined.where(f"{x.sql} < ({bar}) + {OFFSET}")


RULES = [
    *[subquery_of_same_person] * 5,
    *[subquery_of_public_rows] * 2,
    *(compare_with_everyone, compare_with_group, compare_with_same_book),
]
