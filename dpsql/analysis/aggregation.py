"""What the analyzer asks the rewriter to measure."""

from collections.abc import Mapping
from dataclasses import dataclass

from sqlglot import exp

from dpsql.analysis.domains import Domain
from dpsql.policy.schema import Column
from dpsql.privacy.range import Range
from dpsql.privacy.statistic import Statistic
from dpsql.sql.data import Field
from dpsql.sql.trees import Expr


@dataclass(frozen=True)
class Private:
    """Each row belongs to one person, and depends on nobody else's rows."""

    table: str
    rows: exp.Select  # with nothing selected yet; no part of it can fail
    person: Expr | None  # None where each row is a different person
    identifiers: frozenset[Expr]  # columns of which each value belongs to one person
    max_rows: int | None
    columns: Mapping[Expr, Column]  # those that the analyst can name
    sources: tuple[str, ...]  # every table that is read


@dataclass(frozen=True)
class Key:
    written: Expr
    value: Expr  # cannot fail, and has one spelling
    field: Field


@dataclass(frozen=True)
class Operand:
    """What is aggregated: a number on each row, absent where it is NULL or NaN."""

    value: Expr  # cannot fail
    values: Range
    whole: bool
    by_filter: bool = False  # the range is finite only thanks to the query's filters


@dataclass(frozen=True)
class Aggregate:
    label: str
    statistic: Statistic
    operand: Operand
    field: Field


@dataclass(frozen=True)
class Aggregation:
    """Aggregates across people. They become a noisy table, with a column for each field."""

    name: str
    source: Private
    keys: tuple[Key, ...]
    domains: tuple[Domain, ...]
    aggregates: tuple[Aggregate, ...]
