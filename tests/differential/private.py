"""Private relations: each row is one person's, however deeply the rules are nested."""

from dataclasses import replace

from differential import joins, subqueries
from differential.expressions import condition, cut, exact_aggregate, key, number, plain_number
from differential.model import OWNING, Column, kept, nest, project, scan
from differential.world import ANONYMOUS, PRIVATE


def private(draw, depth, links=None):
    """A relation up to `depth` rules deep, with an id of one of these sorts if any are given."""

    def below(links=None):
        return private(draw, draw.pick(depth - 1, draw.randrange(depth)), links)

    def make():
        return draw.apply(RULES, below) if depth else scan(draw, PRIVATE)

    return draw.until(make, lambda made: not links or made.ids(links))


def anonymous(draw):
    """A relation over the table without ids, which can meet public tables only."""
    rules = [filtered, computed, joins.join_public, subqueries.subquery_of_public_rows]
    return draw.apply(rules, lambda _=None: scan(draw, ANONYMOUS))


def filtered(draw, below):
    rows = below()
    return rows.where(condition(draw, rows))


def computed(draw, below):
    rows = below()
    return project(draw, rows, [*kept(draw, rows), number(draw, rows), _label(draw, rows)])


def grouped_by_owner(draw, below):
    rows = below(OWNING)
    keys = [draw.choice(rows.ids()), *([_label(draw, rows)] if draw.chance(0.3) else [])]
    values = [exact_aggregate(draw, rows) for _ in range(draw.randint(1, 2))]
    values += [replace(day, sql=f"MIN({day.sql})") for day in rows.of("date")[:1]]
    tail = f" GROUP BY {draw.pick('ALL', *[', '.join(k.sql for k in keys)] * 2)}"
    if draw.chance(0.3):
        test = exact_aggregate(draw, rows)
        tail += f" HAVING {draw.pick('COUNT(*) > 1', f'{test.sql} <= {cut(draw, test)}')}"
    return project(draw, rows, keys + values, tail)


def distinct_by_owner(draw, below):
    rows = below(OWNING)
    owner = draw.choice(rows.ids())
    if draw.chance(0.5):
        columns, words, tail = [owner, _label(draw, rows)], "DISTINCT", ""
    else:
        columns, words = kept(draw, rows), f"DISTINCT ON ({owner.sql})"
        tail = f" ORDER BY {owner.sql}, {_total_order(draw, columns)}"

    def write(items):
        return rows.select(f"{words} {items[0]}", *items[1:]) + tail

    return nest(draw, columns, write)


def window_by_owner(draw, below):
    """Rows that tie in a total order are alike in all that is kept, so any order will do."""
    rows = below(OWNING)
    columns, x = kept(draw, rows), plain_number(draw, rows)
    partition = f"PARTITION BY {draw.choice(rows.ids()).sql}"
    if draw.chance(0.2):
        partition += f", {key(draw, rows).sql}"
    with_ties = f"{partition} ORDER BY {x.sql}{draw.pick('', ' DESC', ' NULLS FIRST')}"
    total = f"{partition} ORDER BY {_total_order(draw, dict.fromkeys([*columns, x]))}"
    frame = draw.pick("1 PRECEDING AND 1 FOLLOWING", "UNBOUNDED PRECEDING AND CURRENT ROW")
    rank = draw.pick(
        f"{draw.pick('RANK', 'DENSE_RANK')}() OVER ({with_ties})",
        f"{draw.pick('ROW_NUMBER()', 'ROW_NUMBER()', 'NTILE(3)')} OVER ({total})",
    )
    if draw.chance(0.3):
        return project(draw, rows, columns, f" QUALIFY {rank} {draw.pick('= 1', '<= 2')}")
    shift = draw.pick("LAG({})", "LEAD({}, 2)", "LAG({}, 1, 0)", "FIRST_VALUE({})").format(x.sql)
    near = f"{partition} ORDER BY {x.sql} RANGE BETWEEN 3 PRECEDING AND CURRENT ROW"
    window = draw.pick(
        Column(rank, "number", size=6),
        Column(f"{shift} OVER ({total})", "number", size=x.size),
        Column(f"SUM({x.sql}) OVER ({total} ROWS BETWEEN {frame})", "number", size=3 * x.size),
        exact_aggregate(draw, rows, f" OVER ({draw.pick(partition, with_ties, near)})"),
    )
    return project(draw, rows, [*columns, window])


def set_of_owners(draw, below):
    left = below(OWNING)
    right, mine, theirs = joins.partner(draw, left, below)
    operator = draw.pick("UNION", "INTERSECT", "EXCEPT") + draw.pick("", "", " ALL")
    columns, others = [mine], [theirs.sql]
    if draw.chance(0.3):
        columns.append(Column(condition(draw, left), "flag", listed=True))
        others.append(condition(draw, right))
    return _combined(draw, left, columns, f"{operator} {right.select(*others)}")


def union_of_rows(draw, below):
    left, right = below(), below()
    x, y = number(draw, left), number(draw, right)
    columns = [
        replace(x, size=max(x.size, y.size)),
        Column("'first'", "text", words=("first", "second"), listed=True),
    ]
    others = [y.sql, "'second'"]
    for mine in left.ids()[:1]:
        for theirs in right.ids([mine.link])[:1]:
            columns.append(mine)
            others.append(theirs.sql)
    return _combined(draw, left, columns, f"UNION ALL {right.select(*others)}")


def _combined(draw, left, columns, rest):
    return nest(draw, columns, lambda items: f"{left.select(*items)} {rest}")


def _label(draw, rows):
    return draw.until(lambda: key(draw, rows), lambda made: made.kind != "date")


def _total_order(draw, columns):
    columns = draw.sample(list(columns), len(columns))
    return ", ".join(column.sql + draw.pick("", "", " DESC") for column in columns)


RULES = [
    *joins.RULES,
    *subqueries.RULES,
    *[grouped_by_owner, window_by_owner] * 4,
    *[filtered, computed, distinct_by_owner, set_of_owners, union_of_rows] * 2,
]
