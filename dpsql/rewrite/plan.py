"""A plan: noisy tables, then SQL on them. It is made from public facts and the query alone."""

from dataclasses import dataclass

from dpsql.privacy.accounting import Cost
from dpsql.rewrite.steps import NoisyTable
from dpsql.sql.trees import Expr


@dataclass(frozen=True)
class Plan:
    cost: Cost
    private_sources: tuple[str, ...]
    public_sources: tuple[str, ...]
    tables: tuple[NoisyTable, ...]
    release: Expr  # gives the answer's columns, then two ends for each of `with_intervals`
    names: tuple[str, ...]
    with_intervals: tuple[int, ...]
