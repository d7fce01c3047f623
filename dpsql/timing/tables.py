"""Describe the tables that a plan reads: sources by their coarse size, and public rows exactly."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from sqlglot import exp

from dpsql.analysis.work.tables import alone
from dpsql.engines import Engine
from dpsql.engines.sandbox.sandbox import Sandbox
from dpsql.policy.model import ForeignKey, Nobody, Unit
from dpsql.policy.schema import Schema, TableSchema
from dpsql.sql.data import SOURCES
from dpsql.sql.trees import Expr, aliased, combine, copied, select, template, to_sql
from dpsql.sql.types import fold
from dpsql.sql.views import names_in, sources_in, unbound
from dpsql.timing.joins import USUAL_MATCHES
from dpsql.timing.relations import Column, Relation
from dpsql.timing.sizes import Size, measure

_ROWS_A_PERSON = 8  # on average at most, in case a table of people leaves most of them out
_REMEMBERED = 1000  # counts of public rows


class Tables:
    def __init__(
        self, sizes: Mapping[str, Size], engine: Engine, sandbox: Sandbox, schema: Schema
    ) -> None:
        self._engine, self._sandbox, self._schema = engine, sandbox, schema
        self._sizes = dict(sizes)
        self._counts: dict[str, int] = {}
        self._keys = {key: _keys(entry, schema) for key, entry in schema.items()}

    def refresh(self, names: Sequence[str]) -> None:
        """Measure each of these sources again if it has a new version."""
        for name in names:
            key, version = fold(name), self._engine.refresh(name)
            if self._sizes[key].version != version:
                self._sizes[key] = measure(self._engine, self._schema[key], version)
                self._counts.clear()

    def known(self, item: Expr) -> Relation | None:
        """An item of FROM, if it is a source or has only public rows."""
        if isinstance(item, exp.Table) and item.db == SOURCES:
            return self._source(fold(item.name))
        if self._is_public(item) and not names_in(item) and not unbound(item):
            return Relation(self._count(item, (), ()), count=self._count)
        return None

    def handed(self, query: Expr) -> Relation:
        """A table that the sandbox makes of public rows alone."""
        count = partial(self._count_in_sandbox, query)
        return Relation(count(exp.table_("handed"), (), ()), count=count)

    def _source(self, key: str) -> Relation:
        size, entry = self._sizes[key], self._schema[key]
        table, columns = entry.table, {}
        for name, column in entry.stored.items():
            distinct = len(column.declared.values or ()) or size.rows
            is_zoned = column.type.endswith("TIME ZONE")
            columns[name] = Column(distinct, size.widths.get(name, 0), is_zoned)
        if table.privacy_unit == Nobody():
            return Relation(size.rows, columns, count=self._count)
        if isinstance(table.privacy_unit, Unit):
            unit = fold(table.privacy_unit.column)
            columns[unit] = replace(columns[unit], distinct=self._people(size.rows))
        matches = table.max_rows if (table.max_rows or math.inf) <= USUAL_MATCHES else None
        return Relation(size.rows, columns, self._keys[key], matches, is_private=True)

    def _people(self, rows: int) -> float:
        """Each row may be another person, unless a table with a row for each says otherwise."""
        listed = [self._sizes[key].rows for key, e in self._schema.items() if _lists_people(e)]
        return min(rows, max(*listed, rows / _ROWS_A_PERSON)) if listed else rows

    def _is_public(self, tree: Expr) -> bool:
        return all(
            self._schema[fold(name)].table.privacy_unit == Nobody() for name in sources_in(tree)
        )

    def _count(self, item: Expr, keys: Sequence[Expr], filters: Sequence[Expr]) -> int:
        query = _most_alike(alone(item), keys, filters)
        if (sql := to_sql(query)) not in self._counts:
            if len(self._counts) >= _REMEMBERED:
                self._counts.clear()
            self._counts[sql] = self._public(query)
        return self._counts[sql]

    def _count_in_sandbox(
        self, query: Expr, item: Expr, keys: Sequence[Expr], filters: Sequence[Expr]
    ) -> int:
        rows = aliased(query, item.alias_or_name)
        return self._public(_most_alike(rows, keys, filters))

    def _public(self, query: Expr) -> int:
        """Analysts see allowances, so these counts are made where there is no private row."""
        ((count,),) = self._sandbox.rows(query)
        return int(count or 0)


def _most_alike(item: Expr, keys: Sequence[Expr], filters: Sequence[Expr]) -> Expr:
    """The query for the most rows that pass the filters and are alike in the keys."""
    counts = select([template("COUNT(*) AS n")], item)
    if filters:
        counts.set("where", exp.Where(this=combine(exp.And, filters)))
    if keys:
        counts.set("group", exp.Group(expressions=list(map(copied, keys))))
    return select([template("MAX(n)")], aliased(counts, "counts"))


def _keys(entry: TableSchema, schema: Schema) -> tuple[frozenset[str], ...]:
    """The columns that the policy says are unique: a lone row's person, and what is referred to."""
    table, links = entry.table, (other.table.privacy_unit for other in schema.values())
    keys = [k.key for k in links if isinstance(k, ForeignKey) and fold(k.table) == fold(table.name)]
    keys += [tuple(table.own_ids)] * _lists_people(entry)
    return tuple(frozenset(map(fold, key)) for key in keys)


def _lists_people(entry: TableSchema) -> bool:
    return isinstance(entry.table.privacy_unit, Unit) and entry.table.max_rows == 1
