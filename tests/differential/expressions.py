"""Expressions over one row of a relation. None of them can fail."""

from dataclasses import replace

from differential.model import Column


def quoted(word):
    return "'" + word.replace("'", "''") + "'"


def cut(draw, column):
    """A literal that is likely to have values of a number on both sides."""
    return round(column.size * draw.uniform(0.15, 0.6)) + draw.pick(0, 0.13)


def plain_number(draw, relation):
    if numbers := relation.of("number"):
        return draw.choice(numbers)
    return Column(f"({draw.choice(relation.of('id')).sql} % 7)", "number", size=7)


def number(draw, relation):
    x, y = plain_number(draw, relation), plain_number(draw, relation)
    if draw.chance(0.55):
        return x
    ending = draw.pick("END", "ELSE 0 END")
    options = [
        (f"({x.sql} + {y.sql})", x.size + y.size),
        (f"({x.sql} - 2 * {y.sql})", x.size + 2 * y.size),
        (f"({x.sql} / 4)", x.size / 4),
        (f"(-{x.sql})", x.size),
        (f"abs({x.sql} - 3)", x.size + 3),
        (f"coalesce({x.sql}, -1)", x.size),
        (f"nullif({x.sql}, 2)", x.size),
        (f"least({x.sql}, {y.sql})", max(x.size, y.size)),
        (f"CAST(floor({x.sql}) AS INTEGER)", x.size),
        (f"CASE WHEN {condition(draw, relation)} THEN {x.sql} {ending}", x.size),
    ]
    if x.size * y.size < 1000:
        options.append((f"({x.sql} * {y.sql})", x.size * y.size))
    for day in relation.of("date")[:1]:
        options.append((f"date_diff('day', DATE '2025-01-01', {day.sql})", 120))
    sql, size = draw.choice(options)
    return Column(sql, "number", size=size)


def condition(draw, relation):
    first = _comparison(draw, draw.choice(relation.columns))
    if draw.chance(0.75):
        return first
    second = _comparison(draw, draw.choice(relation.columns))
    return draw.pick(f"({first} OR {second})", f"(NOT ({first} AND {second}))")


def _comparison(draw, column):
    x = column.sql
    match column.kind:
        case "number":
            low = cut(draw, column)
            tests = [f"> {low}", f"<= {low + 1}", f"BETWEEN 1 AND {low + 2}", "IS NOT NULL"]
        case "text":
            word, words = draw.choice(column.words), ", ".join(map(quoted, column.words[:2]))
            tests = [f"{operator} {quoted(word)}" for operator in ("=", "<>", "IS DISTINCT FROM")]
            tests += [f"IN ({words})", f"NOT IN ({quoted(word)})", f"LIKE '%{word[1]}%'"]
        case "date":
            tests = [f"{draw.pick('<', '>=')} DATE '2025-0{draw.pick(2, 3)}-10'"]
        case "flag":
            tests = ["IS TRUE", "IS NOT TRUE", "= false"]
        case _:
            tests = ["% 3 <> 1", "% 2 = 0", "> 1", "IS NOT NULL"]
    return f"({x} {draw.choice(tests)})"


def key(draw, relation):
    """Something to group by, which has few values."""
    column = draw.choice([*relation.columns, *relation.of("text") * 2])
    x = column.sql
    if draw.chance(0.15):
        return Column(condition(draw, relation), "flag", listed=True)
    match column.kind:
        case "text" if draw.chance(0.25):
            sql = draw.pick(f"upper({x})", f"coalesce({x}, 'none')", f"left({x}, 2)")
            return replace(column, sql=sql)
        case "text" | "flag":
            return column
        case "date" if draw.chance(0.6):
            return Column(f"{draw.pick('month', 'quarter')}({x})", "number", size=4, listed=True)
        case "date":
            return Column(f"date_trunc('month', {x})", "date")
        case "number" if draw.chance(0.5):
            ending = draw.pick("END", "ELSE 'low' END")
            sql = f"CASE WHEN {x} > {cut(draw, column)} THEN 'high' {ending}"
            return Column(sql, "text", words=("high", "low"), listed=True)
        case "number":
            return Column(
                f"CAST(floor({x} / {1 + column.size // 4:g}) AS BIGINT)", "number", size=4
            )
    return Column(f"({x} % 3)", "number", size=3)


def exact_aggregate(draw, relation, over=""):
    """A number from the rows of one person, or from public rows, whatever their order."""
    x = number(draw, relation)
    sql, size = draw.pick(
        ("COUNT(*)", 8),
        (f"COUNT({draw.choice(relation.columns).sql})", 8),
        (f"COUNT(DISTINCT {x.sql})", 6),
        (f"SUM({x.sql})", 4 * x.size),
        (f"{draw.pick('MIN', 'MAX')}({x.sql})", x.size),
        (f"floor(AVG({x.sql}) + 0.001)", x.size) if not over else (f"MAX({x.sql})", x.size),
    )
    if sql.startswith(("COUNT", "SUM")) and draw.chance(0.2):
        sql += f" FILTER (WHERE {condition(draw, relation)})"
    return Column(sql + over, "number", size=size)
