"""A plan: noisy tables, then SQL on them. It is made from public facts and the query alone."""

from collections.abc import Mapping
from dataclasses import dataclass

from dpsql.analysis.aggregation import Work
from dpsql.mechanisms.table import NoisyTable
from dpsql.privacy.accounting import Cost
from dpsql.sql.trees import Expr


@dataclass(frozen=True)
class Input:
    """What the statements of one noisy table read."""

    rows: Expr  # the private rows, with all that is computed on each
    handed: Mapping[str, Expr]  # tables for the engine, as queries on public and earlier noisy ones
    work: Work


@dataclass(frozen=True)
class Plan:
    cost: Cost
    late_delta: float  # charged as well if the noise turns out Gaussian, before it is drawn
    sources: tuple[str, ...]  # the policy's tables that the engine reads
    tables: tuple[NoisyTable, ...]  # in the order in which they are made
    inputs: Mapping[str, Input]  # of each of those
    release: Expr  # gives the answer's columns, then a trace for each of `with_intervals`
    names: tuple[str, ...]
    with_intervals: tuple[int, ...]
    notes: tuple[str, ...]
