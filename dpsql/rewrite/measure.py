"""The SQL that runs on private rows. Each query's result moves by a bounded amount per person.

Every query starts from `input`, where a row's person, keys and values depend on that row alone.
Across rows only integers are added, in 128 bits, so no sum overflows or depends on their order.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, dataclass
from functools import reduce

from sqlglot import exp

from dpsql.analysis.aggregation import Aggregation, Operand
from dpsql.privacy.bounds import BIN_OF_ONE, BINS_PER_OCTAVE, LAST_BIN
from dpsql.privacy.tally import Shape, Tally, grid
from dpsql.sql.keys import as_text
from dpsql.sql.trees import Expr, call, combine, fill, literal, named, select, template, try_cast

GROUPS = "groups"  # the table of `id` and keys that comes with a query

_FEW_GROUPS = 12
_PERSON, _GROUP = exp.column("person"), exp.column("group_id")

# In DuckDB NaN is above everything, and least and greatest would turn NULL into a bound.
_CLIP = """CASE WHEN isnan($x) THEN NULL WHEN $x >= $high THEN $high WHEN $x <= $low THEN $low
    ELSE TRY_CAST($x AS BIGINT) END"""
_SQUARE = "(($t * $t) + (CAST($high AS BIGINT) // 2)) // $high"
_TERMS = {
    Shape.LINEAR: ("$high - $t", "$t"),
    # With 0 ≤ t ≤ high and the square rounded, none is negative and they add up to `high`.
    Shape.QUADRATIC: ("($high - (2 * $t)) + $square", "2 * ($t - $square)", "$square"),
}
_SCALE_DOWN = """CASE WHEN $total > $limit
    THEN TRY_CAST((CAST($term AS HUGEINT) * $limit) // $total AS BIGINT) ELSE $term END"""
_BIN = f"""CASE WHEN $x = 0 THEN 0 WHEN NOT $x IS NULL THEN sign($x) * TRY_CAST(least(greatest(
    ceil({BINS_PER_OCTAVE} * log2(abs($x))) + {BIN_OF_ONE}, 1), {LAST_BIN}) AS INTEGER) END"""


def votes(aggregation: Aggregation, most: int) -> Expr:
    """The votes for each key. A person votes for at most `most`, chosen by a hash, once each."""
    fields = [key.field for key in aggregation.keys]
    keys = [exp.column(field.name) for field in fields]
    rank = call("hash", _PERSON, *keys)
    if aggregation.source.person is None:
        chosen = select(keys, "input")
    elif most == 1:  # the same choice as below, at less than half the cost
        first = call("min", call("struct_pack", _member("rank", rank), *keys))
        items = (named(call("struct_extract", first, literal(k.name)), k.name) for k in keys)
        chosen = select(items, "input").group_by("person")
    else:
        order = exp.Order(expressions=[rank, *(key.copy() for key in keys)])
        place = exp.Window(this=call("row_number"), partition_by=[_PERSON.copy()], order=order)
        chosen = select(keys, "input").group_by("person", *keys)
        chosen = chosen.qualify(exp.LTE(this=place, expression=literal(most)))
    texts = [as_text(key, field.type) for key, field in zip(keys, fields, strict=True)]
    counted = _grouped(select([*texts, template("COUNT(*)")], "chosen"))
    return _with(counted, input=_input(aggregation, {}), chosen=chosen)


def with_grids(sql: Expr, tallies: Mapping[int, Tally]) -> Expr:
    """Fill in the `$names` of the grid of each of these tallies whose range is known."""
    grids = {n: grid(tally) for n, tally in tallies.items() if tally.has_range}
    values = {f"{name}_{n}": v for n, found in grids.items() for name, v in asdict(found).items()}
    return fill(sql, values | {f"row_{n}": found.row for n, found in grids.items()})


@dataclass(frozen=True)
class Queries:
    """The queries for one aggregation's tallies, which are known by their numbers."""

    aggregation: Aggregation
    operands: Mapping[int, Operand]
    tallies: Mapping[int, Tally]
    groups: int | None  # how many there are, if that is public

    def ranges(self, numbers: Collection[int]) -> Expr:
        """For each tally, how many people have their least and greatest value in each two bins."""
        source = self.aggregation.source
        ends: list[Expr] = []
        for n in numbers:
            value = template("CASE WHEN NOT isnan($x) THEN $x END", x=exp.column(f"value_{n}"))
            for end in ("min", "max"):
                ends.append(named(call(end, value) if source.person else value, f"{end}_{n}"))
        people = self._in_groups(ends)
        return _with(
            _histograms({n: (f"min_{n}", f"max_{n}") for n in numbers}),
            input=_input(self.aggregation, {n: self._value(n) for n in numbers}),
            people=people.group_by("person") if source.person else people,
        )

    def limits(self, numbers: Collection[int]) -> Expr:
        """For each tally, how many people have their total, counted in rows, in each bin."""
        totals = (
            named(template("$total / $row", total=self._total(n), row=_name("row", n)), f"rows_{n}")
            for n in numbers
        )
        people = select(totals, "terms").group_by("person")
        query = _histograms({n: (f"rows_{n}", f"rows_{n}") for n in numbers})
        return _with(query, **self._terms(numbers), people=people)

    def totals(self) -> Expr:
        """The sum of each term in each group.

        A person whose terms add up to more than a tally's limit has each of them multiplied by
        limit / total and rounded toward zero. So they move the tally by at most its limit.
        """
        scaled = [n for n, tally in self.tallies.items() if tally.scaled]
        sums: list[Expr] = []
        for n in self.tallies:
            for term in self._term_columns(n):
                total, limit = exp.column(f"total_{n}"), _name("limit", n)
                down = template(_SCALE_DOWN, term=term, total=total, limit=limit)
                sums.append(named(call("sum", down if n in scaled else term), term.name))
        query = _grouped(select([_GROUP.copy(), *sums], "terms"))
        if not scaled:
            return _with(query, **self._terms(self.tallies))
        over = (exp.GT(this=self._total(n), expression=_name("limit", n)) for n in scaled)
        totals = (named(self._total(n), f"total_{n}") for n in scaled)
        heavy = select([_PERSON.copy(), *totals], "terms").group_by("person")
        query = query.join("heavy", using=["person"], join_type="left")
        steps = self._terms(self.tallies) | {"heavy": heavy.having(combine(exp.Or, over))}
        whole = _with(query, **steps)
        # Read once, so that the rows that are scaled are the very rows that were totalled.
        next(cte for cte in whole.ctes if cte.alias == "terms").set("materialized", True)
        return whole

    def _terms(self, numbers: Collection[int]) -> dict[str, exp.Select]:
        """The steps from private rows to `terms`: a person, a group and clipped integers."""
        values, clipped, terms = {}, list[Expr](), list[tuple[str, Expr, Shape]]()
        for n in numbers:
            shape, x, t = self.tallies[n].shape, exp.column(f"value_{n}"), exp.column(f"steps_{n}")
            grid = {name: _name(name, n) for name in ("offset", "factor", "low", "high")}
            on_grid = template("($x - $offset) * $factor", x=self._value(n), **grid)
            values[n] = self._value(n) if shape.counts else on_grid
            steps = (
                "CASE WHEN NOT isnan($x) THEN CAST($high AS BIGINT) END" if shape.counts else _CLIP
            )
            clipped.append(named(template(steps, x=x, **grid), t.name))
            square = template(_SQUARE, t=t, **grid)
            for column, text in zip(self._term_columns(n), _TERMS.get(shape, ("$t",)), strict=True):
                terms.append((column.name, template(text, t=t, square=square, **grid), shape))

        whose = [_PERSON.copy()] if self.aggregation.source.person else []
        group = exp.column("id", GROUPS) if self.aggregation.keys else literal(0)
        by_cell = bool(whose) and any(self._needs_cells(n) for n in numbers)
        items = []
        for name, term, shape in terms:
            term = call("max" if shape is Shape.PEOPLE else "sum", term) if by_cell else term
            items.append(named(call("coalesce", term, literal(0)), name))
        rows = select([*whose, _GROUP.copy(), *items], "clipped")
        return {
            "input": _input(self.aggregation, values),
            "clipped": self._in_groups(
                [*(c.copy() for c in whose), named(group, _GROUP.name), *clipped]
            ),
            "terms": rows.group_by("person", "group_id") if by_cell else rows,
        }

    def _needs_cells(self, n: int) -> bool:
        """Whether to add up each person's rows in each group before they are totalled.

        That is slow when groups are many, and gains only where values can cancel.
        """
        tally = self.tallies[n]
        cancels = tally.shape is Shape.SUM and tally.values.low < 0 < tally.values.high
        few = self.groups is not None and self.groups <= _FEW_GROUPS
        return tally.shape is Shape.PEOPLE or (cancels and few and tally.rows is None)

    def _in_groups(self, items: list[Expr]) -> exp.Select:
        """Select from the rows of `input` that belong to a group. No row can match two."""
        query = select(items, "input")
        if not (names := [key.field.name for key in self.aggregation.keys]):
            return query
        same = (
            exp.NullSafeEQ(this=exp.column(name, "input"), expression=exp.column(name, GROUPS))
            for name in names
        )
        unique = select([template("MIN(id) AS id"), *map(exp.column, names)], GROUPS)
        return query.join(_grouped(unique).subquery(GROUPS), on=combine(exp.And, same))

    def _value(self, n: int) -> Expr:
        return try_cast(self.operands[n].value, "DOUBLE")

    def _term_columns(self, n: int) -> list[exp.Column]:
        return [exp.column(f"term_{n}{letter}") for letter in "abc"[: self.tallies[n].shape.terms]]

    def _total(self, n: int) -> Expr:
        """A person's terms in absolute value. Only a sum that is clipped below 0 has others."""
        tally = self.tallies[n]
        signed = tally.shape is Shape.SUM and tally.values.low < 0
        sizes = (call("abs", term) if signed else term for term in self._term_columns(n))
        return call("sum", combine(exp.Add, sizes))


def _input(aggregation: Aggregation, values: Mapping[int, Expr]) -> exp.Select:
    source = aggregation.source
    items = [named(source.person, _PERSON.name)] if source.person else []
    items += [named(key.value, key.field.name) for key in aggregation.keys]
    items += [named(value, f"value_{n}") for n, value in values.items()]
    return source.rows.select(*items)


def _histograms(columns: Mapping[int, Iterable[str]]) -> exp.Query:
    queries: list[exp.Query] = []
    for n, names in columns.items():
        low, high = (template(_BIN, x=exp.column(name)) for name in names)
        items = [named(literal(n), "tally"), named(low, "low"), named(high, "high")]
        queries.append(_grouped(select([*items, template("COUNT(*)")], "people")))
    return reduce(lambda a, b: exp.Union(this=a, expression=b, distinct=False), queries)


def _with(query: exp.Query, **steps: exp.Select) -> exp.Query:
    for name, step in steps.items():
        query = query.with_(name, as_=step, copy=False)
    return query


def _grouped(query: exp.Select) -> exp.Select:
    query.set("group", exp.Group(all=True))
    return query


def _name(name: str, tally: int) -> Expr:
    return exp.Placeholder(this=f"{name}_{tally}")


def _member(name: str, value: Expr) -> Expr:
    return exp.PropertyEQ(this=exp.to_identifier(name), expression=value)
