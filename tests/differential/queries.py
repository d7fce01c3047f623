"""Whole queries. `generate(seed)` depends on the seed alone, and reads no data.

An empty public group appears and a tiny selected one does not. Wherever that would change other
rows (LIMIT, windows, further aggregates), the keys are public and HAVING drops the empty groups.
"""

from dataclasses import replace

from differential.aggregates import aggregate, simple_aggregate
from differential.expressions import condition, exact_aggregate, key, plain_number
from differential.model import SHARED, Draw, Output, Query, Relation, scan, sealed
from differential.private import anonymous, private
from differential.public import public
from differential.world import PRIVATE, PUBLIC

# With this few different ids, or else rows, a group may be that of one or two people.
TINY = {"person": 2, "order": 8, "line": 14}
TINY_ROWS = 30
FILLED = " HAVING COUNT(*) > 0.5"


def generate(seed):
    draw = Draw(seed)
    query = draw.apply(RULES)
    ctes = f"WITH {', '.join(draw.ctes)} " if draw.ctes else ""
    reference = query.reference and ctes + query.reference
    return replace(query, sql=ctes + query.sql, reference=reference, rules=tuple(draw.rules))


def grouped(draw):
    rows = _rows(draw)
    keys = _keys(draw, rows, draw.pick(0, 1, 1, 1, 2))
    outputs = keys + [aggregate(draw, rows) for _ in range(draw.randint(1, 3))]
    tail = _group_by(draw, keys)
    if keys and draw.chance(0.2):
        tail += f" HAVING COUNT(*) {draw.pick('>', '>', '<')} {draw.randint(2, 25)}.5"
    return _judged(draw, rows, outputs, tail)


def grouping_sets(draw):
    rows = _rows(draw)
    keys = _keys(draw, rows, 2, listed=True)
    first, every = keys[0].sql, ", ".join(k.sql for k in keys)
    sets = draw.pick(
        f"ROLLUP ({every})",
        f"CUBE ({every})",
        f"GROUPING SETS ({f'({every}), ' if keys[1:] else ''}({first}), ())",
        f"GROUPING SETS ({', '.join(f'({k.sql})' for k in keys)})",
    )
    values = [draw.pick(simple_aggregate, aggregate)(draw, rows) for _ in range(2)]
    outputs = [*keys, Output(f"GROUPING({every})", "key"), *values]
    return _judged(draw, rows, outputs, f" GROUP BY {sets}")


def distinct_keys(draw):
    rows = _rows(draw)
    keys = _keys(draw, rows, draw.randint(1, 2))
    query = _judged(draw, rows, keys, " GROUP BY ALL")
    sql = rows.select(f"DISTINCT {keys[0].sql}", *(k.sql for k in keys[1:]))
    return Query(sql, query.outputs, reference=query.reference)


def top_groups(draw):
    rows = _rows(draw)
    keys = _keys(draw, rows, draw.randint(1, 2), listed=True)
    outputs = (*keys, Output("COUNT(*) AS n", "count"), simple_aggregate(draw, rows))
    order = f" ORDER BY {draw.pick('n', 'COUNT(*)')} DESC, {_positions(keys)}"
    limit = f" LIMIT {draw.randint(1, 4)}{draw.pick('', '', ' OFFSET 1')}"
    sql = rows.select(*(o.sql for o in outputs)) + _group_by(draw, keys) + FILLED + order + limit
    return Query(sql, outputs, ordered=True)


def window_over_answer(draw):
    rows = _rows(draw)
    (by,), x = _keys(draw, rows, 1, listed=True), plain_number(draw, rows)
    window = draw.pick(
        Output(f"SUM(COUNT(*)) OVER (ORDER BY {by.sql})", "count"),
        Output(f"SUM(SUM({x.sql})) OVER (ORDER BY {by.sql} DESC)", "sum", 10 * x.size),
        Output("COUNT(*) / SUM(COUNT(*)) OVER ()", "value"),
        Output("RANK() OVER (ORDER BY COUNT(*) DESC)", "count"),
        Output(f"LAG(AVG({x.sql})) OVER (ORDER BY {by.sql})", "value", 4 * x.size),
    )
    tail = draw.pick("", "", f" QUALIFY ROW_NUMBER() OVER (ORDER BY COUNT(*), {by.sql}) <= 2")
    sql = rows.select(by.sql, window.sql) + f" GROUP BY {by.sql}{FILLED}{tail} ORDER BY 1"
    return Query(sql, (by, window), ordered=True)


def aggregate_of_answer(draw):
    rows = _rows(draw)
    keys, x = _keys(draw, rows, draw.randint(1, 2), listed=True), plain_number(draw, rows)
    inner = rows.select(*(k.sql for k in keys), "COUNT(*) AS n", f"AVG({x.sql}) AS mean")
    options = [Output(f"{name}(n)", "count") for name in ("MAX", "MIN", "SUM", "COUNT")]
    options += [Output("MEDIAN(n)", "value"), Output("MAX(mean)", "value", 4 * x.size)]
    outputs = draw.some(options, 3)
    source = f"({inner}{_group_by(draw, keys)}{FILLED})"
    return Query(f"SELECT {', '.join(o.sql for o in outputs)} FROM {source}", tuple(outputs))


def set_of_answers(draw):
    def arm():
        rows = _rows(draw)
        return rows.select(condition(draw, rows), "COUNT(*)") + " GROUP BY 1" + FILLED

    operator = draw.pick("UNION ALL", "UNION ALL", "UNION", "EXCEPT")
    sql = f"{arm()} {operator} {arm()} ORDER BY 1, 2"
    return Query(sql, (Output("", "key"), Output("", "key")), ordered=True)


def share_of_total(draw):
    rows, everyone = _rows(draw, ids=True), scan(draw, PRIVATE)
    (by,) = _keys(draw, rows, 1, listed=True)
    share = Output(f"COUNT(*) / ({everyone.select('COUNT(*)')}) AS share", "sum", 0.01)
    return Query(rows.select(by.sql, share.sql) + " GROUP BY 1", (by, share), may_add=True)


def public_left_join_private(draw):
    rows = sealed(draw, private(draw, draw.randint(0, 1), SHARED))
    theirs = draw.choice(rows.ids(SHARED))
    known, x = public(draw, theirs.link), plain_number(draw, rows)
    mine = known.ids([theirs.link])[0]
    on = f"{mine.sql} = {theirs.sql}{draw.pick('', ' AND ' + condition(draw, rows))}"
    joined = Relation(f"{known.source} LEFT JOIN {rows.source} ON {on}", ())
    if draw.chance(0.3):
        joined = joined.where(condition(draw, known))
    options = [
        Output(f"COUNT({theirs.sql})", "count"),
        Output(f"SUM({x.sql})", "sum", 4 * x.size),
        Output(f"AVG({x.sql})", "value", x.size),
    ]
    outputs = (Output(draw.pick(mine, *known.of("text")).sql, "key"), *draw.some(options, 2))
    sql = joined.select(*(o.sql for o in outputs)) + " GROUP BY 1 ORDER BY 1"
    return Query(sql, outputs, ordered=True)


def aggregate_for_each_book(draw):
    books, rows = (
        scan(draw, {"books": PUBLIC["books"]}),
        private(draw, draw.randint(0, 1), ["book"]),
    )
    book, value = books.ids(["book"])[0].sql, simple_aggregate(draw, rows)
    inner = rows.where(f"{rows.ids(['book'])[0].sql} = {book}").select(value.sql)
    sql = books.select(book, f"({inner}) AS answer") + " ORDER BY 1"
    return Query(sql, (Output(book, "key"), value), ordered=True)


def wholly_public(draw):
    rows = public(draw, draw.choice(SHARED))
    by, x = key(draw, rows).sql, plain_number(draw, rows).sql
    other = public(draw, "book")
    operator, y = draw.pick("UNION", "INTERSECT", "EXCEPT"), other.ids(["book"])[0].sql
    sql = draw.pick(
        rows.select(by, exact_aggregate(draw, rows).sql) + " GROUP BY 1",
        rows.select(by, exact_aggregate(draw, rows, f" OVER (ORDER BY {x})").sql),
        rows.where(f"{x} > ANY ({other.select(y)})").select(by, x),
        f"{rows.select(rows.ids(SHARED)[0].sql, '1')} {operator} {other.select(y, '1')}",
    )
    outputs = (Output("", "exact"), Output("", "exact"))
    return Query(f"{sql} ORDER BY 1, 2 DESC{draw.pick('', ' LIMIT 5')}", outputs, ordered=True)


def _rows(draw, ids=False):
    if not ids and draw.chance(0.06):
        return anonymous(draw)
    rows = private(draw, draw.pick(0, 1, 1, 1, 2, 2, 2, 3))
    if rows.shape == "table" and draw.chance(0.5):
        rows = replace(rows, columns=tuple(replace(c, sql=c.name) for c in rows.columns))
    return rows.where(condition(draw, rows)) if draw.chance(0.25) else rows


def _keys(draw, rows, most, listed=False):
    keys = [draw.until(lambda: key(draw, rows), lambda k: k.listed >= listed) for _ in range(most)]
    return [Output(sql, "key") for sql in dict.fromkeys(k.sql for k in keys)]


def _positions(keys):
    return ", ".join(str(n + 1) for n in range(len(keys)))


def _group_by(draw, keys):
    spelled = draw.pick("ALL", _positions(keys), ", ".join(k.sql for k in keys))
    return f" GROUP BY {spelled}" if keys else ""


def _judged(draw, rows, outputs, tail):
    """A query whose rows can each be judged alone, so that any key and aggregate will do."""
    keys = [o for o in outputs if o.kind == "key"]
    if ordered := bool(keys) and draw.chance(0.5):
        directions = ("", " DESC", " NULLS FIRST")
        tail += " ORDER BY " + ", ".join(
            f"{n + 1}{draw.choice(directions)}" for n in range(len(keys))
        )
    items = [o.sql + draw.pick("", f" AS {draw.name('a')}") for o in outputs]
    tiny = f"COUNT(*) <= {TINY_ROWS}"
    for column in sorted(rows.ids(), key=lambda c: TINY[c.link])[:1]:
        tiny = f"COUNT(DISTINCT {column.sql}) <= {TINY[column.link]}"
    reference = rows.select(*items, *(o.witness for o in outputs), tiny) + tail
    return Query(rows.select(*items) + tail, tuple(outputs), ordered, bool(keys), reference)


RULES = [
    *[grouped] * 14,
    *[grouping_sets, public_left_join_private, wholly_public] * 2,
    *(distinct_keys, top_groups, window_over_answer, aggregate_of_answer),
    *(set_of_answers, share_of_total, aggregate_for_each_book),
]
