"""Joins that keep each row one person's. `below(links)` makes an input with such an id."""

from dataclasses import replace

from differential.expressions import condition, exact_aggregate, plain_number
from differential.model import (
    OWNING,
    SHARED,
    Relation,
    aliased,
    kept,
    nest,
    padded,
    project,
    sealed,
)
from differential.public import public


def partner(draw, relation, below):
    """Another private relation, and an id of each that names the same thing."""
    mine = draw.choice(relation.ids())
    other = below([mine.link])
    return other, mine, draw.choice(other.ids([mine.link]))


def equal(draw, one, other):
    return " = ".join(draw.sample([one.sql, other.sql], 2))


def join_on(draw, below):
    left = _joinable(draw, below(OWNING))
    right, mine, theirs = _sealed_partner(draw, left, below)
    how = draw.pick("", "", "INNER", "LEFT", "LEFT OUTER", "RIGHT", "FULL", "SEMI", "ANTI")
    return _join(draw, left, how, right, equal(draw, mine, theirs))


def join_using(draw, below):
    left = sealed(draw, below(OWNING))
    right, mine, theirs = _sealed_partner(draw, left, below)
    how = draw.pick("", "", "LEFT", "RIGHT", "FULL", "SEMI", "ANTI")
    natural, name = draw.chance(0.3), mine.name
    if natural or name != theirs.name:
        name = draw.name("id")
        left, right = _renamed(draw, left, mine, name), _renamed(draw, right, theirs, name)
    if natural:
        source = f"{left.source} NATURAL {_words(how)} {right.source}"
    else:
        source = f"{left.source} {_words(how)} {right.source} USING ({name})"
    joined = Relation(source, _visible(left, how, right), shape="join")
    if draw.chance(0.5):
        return joined
    merged = replace(mine, sql=name, link=None if how == "FULL" else mine.link)
    return project(draw, joined, [merged, *(c for c in kept(draw, joined) if c.link != mine.link)])


def join_by_comma(draw, below):
    left = below(OWNING)
    right, mine, theirs = _sealed_partner(draw, left, below)
    source = f"{left.source}{draw.pick(', ', ', ', ' CROSS JOIN ')}{right.source}"
    joined = Relation(source, left.columns + right.columns, left.filters, "list")
    return joined.where(equal(draw, mine, theirs))


def join_in_parentheses(draw, below):
    left = sealed(draw, below(OWNING))
    middle, mine, theirs = _sealed_partner(draw, left, below)
    last, near, far = _sealed_partner(draw, middle, below)
    inner = _join(draw, middle, draw.pick("", "LEFT"), last, equal(draw, near, far))
    right = replace(inner, source=f"({inner.source})")
    return _join(draw, left, draw.pick("", "LEFT"), right, equal(draw, mine, theirs))


def join_cte_to_itself(draw, below):
    rows, cte = below(OWNING), draw.name("w")
    columns = kept(draw, rows)
    names = [draw.name("c") for _ in columns]
    draw.ctes.append(f"{cte} ({', '.join(names)}) AS ({rows.select(*(c.sql for c in columns))})")
    left, right = (aliased(draw, cte, columns, names) for _ in range(2))
    on = equal(draw, left.ids()[0], right.ids()[0])
    return _join(draw, left, draw.pick("", "LEFT"), right, on)


def join_laterally(draw, below):
    left = _joinable(draw, below(OWNING))
    other, mine, theirs = partner(draw, left, below)
    other = other.where(equal(draw, mine, theirs))
    columns = draw.pick([exact_aggregate(draw, other)], kept(draw, other))
    right = nest(draw, columns, lambda items: other.select(*items), closed=False)
    form = draw.pick(
        "{}, LATERAL {}", "{} CROSS JOIN LATERAL {}", "{} LEFT JOIN LATERAL {} ON true"
    )
    source = form.format(left.source, right.source)
    return Relation(source, left.columns + padded(right.columns), left.filters, "list")


def join_public(draw, below):
    rows = _joinable(draw, below(SHARED))
    mine = draw.choice(rows.ids(SHARED))
    known = public(draw, mine.link)
    on = equal(draw, mine, known.ids([mine.link])[0])
    if rows.shape == "table" and not rows.filters and draw.chance(0.3):
        return _join(draw, known, draw.pick("", "RIGHT"), rows, on)
    if draw.chance(0.25):
        source = f"{rows.source}, {known.source}"
        return Relation(source, rows.columns + known.columns, (*rows.filters, on), "list")
    return _join(draw, rows, draw.pick("", "", "LEFT", "SEMI", "ANTI"), known, on)


def join_public_by_range(draw, below):
    rows, known = _joinable(draw, below()), public(draw, "zone")
    on = f"{plain_number(draw, rows).sql} >= {plain_number(draw, known).sql}"
    return _join(draw, rows, draw.pick("", "LEFT"), known, on)


def _sealed_partner(draw, relation, below):
    return partner(draw, relation, lambda links: sealed(draw, below(links)))


def _joinable(draw, relation):
    """JOIN binds tighter than a comma, so it would see only the last of a list."""
    return sealed(draw, relation) if relation.shape == "list" else relation


def _renamed(draw, relation, column, name):
    others = [c for c in kept(draw, relation) if c.link != column.link]
    names = [name, *(draw.name("c") for _ in others)]
    return project(draw, relation, [column, *others], names=names)


def _join(draw, left, how, right, on):
    if draw.chance(0.25):
        on += f" AND {condition(draw, draw.pick(left, right))}"
    elif draw.chance(0.15):
        on += f" AND {plain_number(draw, left).sql} >= {plain_number(draw, right).sql}"
    source = f"{left.source} {_words(how)} {right.source} ON {on}"
    return Relation(source, _visible(left, how, right), left.filters, "join")


def _words(how):
    return f"{how} JOIN".lstrip()


def _visible(left, how, right):
    if how in ("SEMI", "ANTI"):
        return left.columns
    first = padded(left.columns) if how in ("RIGHT", "FULL") else left.columns
    return first + (padded(right.columns) if how.startswith(("LEFT", "FULL")) else right.columns)


RULES = [
    *[join_on, join_public] * 3,
    *[join_using, join_by_comma] * 2,
    *(join_in_parentheses, join_cte_to_itself, join_laterally, join_public_by_range),
]
