"""Look up what the public tables of a query allow its keys and values to be."""

import math
from collections.abc import Iterable, Sequence

from sqlglot import exp

from dpsql.analysis.values.binder import Binder
from dpsql.analysis.values.equalities import Classes, equalities
from dpsql.analysis.values.facts import Computed, Facts, Listed
from dpsql.privacy.range import Range
from dpsql.sql.trees import Expr, columns_in, combine, copied, literal, select, template
from dpsql.sql.types import MOMENTS, Kind
from dpsql.sql.views import unbound

_MOST_COUNTED = 100_000_000  # rows of a view, which a few joins can make endless

Family = frozenset[str]  # the aliases of public tables that are joined by equalities


class PublicTables:
    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._sources = {
            column.text("table"): origin.source
            for column, origin in facts.origins.items()
            if isinstance(origin, Listed)
        }
        pairs = equalities(facts.conditions)
        listed = (pair for pair in pairs if all(map(self.has, pair)))
        self._joined = Classes((a.text("table"), b.text("table")) for a, b in listed)
        pairs += [(c, o.value) for c, o in facts.origins.items() if isinstance(o, Computed)]
        self._equal = Classes(pair for pair in pairs if self._match_once(*pair))
        self._sizes: dict[Family, int] = {}

    def has(self, node: Expr) -> bool:
        return isinstance(self._facts.origins.get(node), Listed)

    def equal_to(self, node: Expr) -> Expr | None:
        """A public column that has this value on every row."""
        return node if self.has(node) else next(filter(self.has, self._equal.of(node)), None)

    def can_test(self, marker: Expr) -> bool:
        test = self._facts.tests.get(marker)
        return test is not None and all(map(self.has, unbound(test)))

    def families(self, trees: Iterable[Expr]) -> set[Family]:
        columns = columns_in(trees)
        columns += [
            c for m in columns if m in self._facts.tests for c in unbound(self._facts.tests[m])
        ]
        return {frozenset(self._joined.of(c.text("table"))) for c in columns if self.has(c)}

    def sources(self, family: Family) -> list[Expr]:
        return [self._sources[alias].copy() for alias in sorted(family)]

    def size(self, family: Family) -> int:
        """The rows of its largest table, which is about the rows of their join."""
        if family not in self._sizes:
            counts = (select([template("COUNT(*)")], s).subquery() for s in self.sources(family))
            self._sizes[family] = max(self._facts.binder.rows(select(counts))[0])
        return self._sizes[family]

    def _match_once(self, first: Expr, second: Expr) -> bool:
        """Whether a value of either equals at most one of the other."""
        types = self._facts.types
        whole = all(self._facts.kind(side) is Kind.INTEGER for side in (first, second))
        return first in types and second in types and (types[first] == types[second] or whole)


def listed_range(column: Expr, origin: Listed, facts: Facts) -> Range:
    """Its least and greatest finite value, in days if it is a date or a timestamp."""
    dated = facts.kind(column) in MOMENTS
    number = "epoch(TRY_CAST($x AS TIMESTAMP)) / 86400" if dated else "TRY_CAST($x AS DOUBLE)"
    value = template(number, x=column)
    ends = select((template(f"{end}($x)", x=value) for end in ("min", "max")), origin.source)
    ((low, high),) = facts.binder.rows(ends.where(template("isfinite($x)", x=value)))
    return Range(-math.inf, math.inf) if low is None else Range(low, high)


def most_matches(
    source: Expr, keys: Sequence[Expr], binder: Binder, filters: Sequence[Expr] = ()
) -> int:
    """The most rows of a public table that pass the filters and agree on the keys, or else 1."""
    rows = select([literal(1)], source)
    if filters:
        rows.set("where", exp.Where(this=combine(exp.And, filters)))
    if not keys:
        counts = select([template("COUNT(*)")], rows.limit(_MOST_COUNTED).subquery())
        return max(1, binder.count(counts))
    rows.set("expressions", [template("COUNT(*) AS n")])
    rows.set("group", exp.Group(expressions=[copied(key) for key in keys]))
    return max(1, binder.count(select([template("max(n)")], rows.subquery())))
