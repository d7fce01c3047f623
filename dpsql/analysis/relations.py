"""Every relation is public, private or released. Only a private one may not be shown."""

from dataclasses import dataclass

from sqlglot import exp

from dpsql.analysis.aggregation import Aggregation, Private


@dataclass(frozen=True)
class Public:
    """Computed from public tables alone: exact and free."""

    query: exp.Select
    tables: tuple[str, ...]


@dataclass(frozen=True)
class Released:
    """Computed from noisy tables alone, so as good as public."""

    query: exp.Select
    aggregations: tuple[Aggregation, ...]


Relation = Public | Private | Released
