"""A query whose names are resolved.

Every table has an alias of its own, so a column is the same tree wherever it is named. A subquery
stands in an expression as a call on its left operands and on a marker, a column for its result:

    x IN (SELECT ...)   →   subquery(x, subquery_1.value)
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

from sqlglot import exp

from dpsql.analysis.relations import Relation
from dpsql.policy.schema import TableSchema
from dpsql.sql.trees import Expr, called, columns_in, conjuncts, renamed, substitute

SUBQUERY = "subquery"

Renames = Mapping[Expr, Expr]


@dataclass(frozen=True)
class Table:
    alias: str
    entry: TableSchema
    columns: tuple[Expr, ...]
    written: Expr


@dataclass(frozen=True)
class Derived:
    alias: str
    query: "Query | Relation"
    columns: tuple[Expr, ...]
    written: Expr


@dataclass(frozen=True)
class Join:
    kind: str  # inner, left, full, semi or anti; a right join has its sides swapped
    left: "Source"
    right: "Source"
    on: Expr | None
    written: Expr

    @property
    def columns(self) -> tuple[Expr, ...]:
        return self.left.columns + self.right.columns


Source = Table | Derived | Join


@dataclass(frozen=True)
class Subquery:
    query: "Query"
    test: type[Expr] | None  # Exists, a comparison with ANY of its rows, or None for its value


@dataclass(frozen=True, kw_only=True)
class _Query:
    written: Expr
    names: tuple[str, ...]  # of its columns in the SQL that is run; no two are alike
    labels: tuple[str | None, ...] = ()  # what the analyst can call them
    identity: Hashable = None  # equal for queries that are written and placed alike


@dataclass(frozen=True, kw_only=True)
class Select(_Query):
    items: tuple[Expr, ...]
    source: Source | None = None
    where: Expr | None = None
    keys: tuple[Expr, ...] | None = None  # None if nothing is aggregated
    sets: tuple[tuple[int, ...], ...] | None = None  # grouping sets, as positions of keys
    having: Expr | None = None
    qualify: Expr | None = None
    distinct: bool = False
    order: tuple[Expr, ...] = ()
    limit: int | None = None
    offset: int = 0
    subqueries: Mapping[Expr, Subquery] = field(default_factory=dict)  # by marker

    @property
    def is_cut(self) -> bool:
        return self.limit is not None or self.offset > 0

    @property
    def after_grouping(self) -> list[Expr]:
        return [*self.items, *conjuncts(self.having), *conjuncts(self.qualify), *self.order]

    @cached_property
    def free(self) -> frozenset[Expr]:
        """The columns of enclosing queries that it depends on."""
        trees = [*self.after_grouping, *conjuncts(self.where), *(self.keys or ())]
        used = self.columns_of([*trees, *conditions_in(self.source)]) | free_in(self.source)
        return used.difference(self.source.columns if self.source else ())

    def columns_of(self, trees: Iterable[Expr]) -> frozenset[Expr]:
        """The columns that some of its expressions depend on, through subqueries too."""
        used = frozenset(columns_in(trees))
        markers = used & self.subqueries.keys()
        return (used - markers).union(*(self.subqueries[marker].query.free for marker in markers))

    def renamed(self, names: Renames) -> "Select":
        def each(trees: Iterable[Expr]) -> tuple[Expr, ...]:
            return tuple(renamed(tree, names) for tree in trees)

        columns: Renames = {old: new for old, new in names.items() if isinstance(old, exp.Column)}
        return replace(
            self,
            items=each(self.items),
            source=self.source and _renamed_source(self.source, columns),
            where=self.where and renamed(self.where, names),
            keys=None if self.keys is None else each(self.keys),
            having=self.having and renamed(self.having, names),
            qualify=self.qualify and renamed(self.qualify, names),
            order=each(self.order),
            subqueries={
                marker: replace(subquery, query=_renamed_query(subquery.query, columns))
                for marker, subquery in self.subqueries.items()
            },
        )


@dataclass(frozen=True, kw_only=True)
class SetOperation(_Query):
    operator: type[exp.SetOperation]
    distinct: bool
    left: "Query"
    right: "Query"

    @cached_property
    def free(self) -> frozenset[Expr]:
        return self.left.free | self.right.free

    def renamed(self, names: Renames) -> "SetOperation":
        left, right = (_renamed_query(side, names) for side in (self.left, self.right))
        return replace(self, left=left, right=right)


@dataclass(frozen=True, kw_only=True)
class Values(_Query):
    free: frozenset[Expr] = frozenset()


Query = Select | SetOperation | Values
_Q = TypeVar("_Q", Query, Query | Relation)


def is_subquery(node: Expr) -> bool:
    return called(node) == SUBQUERY


def marked(tree: Expr) -> Expr:
    """The tree with each subquery's marker in its place."""
    return substitute(tree, lambda node: node.expressions[-1].copy() if is_subquery(node) else None)


def conditions_in(source: Source | None) -> Iterator[Expr]:
    if isinstance(source, Join):
        yield from (*conditions_in(source.left), *conditions_in(source.right))
        yield from conjuncts(source.on)


def free_in(source: Source | None) -> frozenset[Expr]:
    """The outside columns that the subqueries in a FROM clause depend on."""
    if isinstance(source, Join):
        return free_in(source.left) | free_in(source.right)
    return source.query.free if isinstance(source, Derived) else frozenset()


def _renamed_query(query: _Q, columns: Renames) -> _Q:
    if isinstance(query, Select | SetOperation) and query.free & columns.keys():
        return query.renamed(columns)
    return query


def _renamed_source(source: Source, columns: Renames) -> Source:
    match source:
        case Derived():
            return replace(source, query=_renamed_query(source.query, columns))
        case Join():
            left, right = (_renamed_source(side, columns) for side in (source.left, source.right))
            return replace(
                source, left=left, right=right, on=source.on and renamed(source.on, columns)
            )
    return source
