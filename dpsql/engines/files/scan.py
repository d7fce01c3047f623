"""What a reader gives for a table."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from sqlglot import exp

from dpsql.engines.embedded import Connection
from dpsql.engines.files.faults import Faults
from dpsql.policy.csv import CsvFormat


@dataclass(frozen=True)
class Scan:
    query: exp.Select
    find_faults: Callable[[Connection, int], Iterable[Faults]]
    # What the policy says and what was found. With it and the types, a policy leaves nothing to
    # guess, but for a setting in which the table's files differ, which is None.
    format: CsvFormat = field(default_factory=CsvFormat)
    guessed_settings: tuple[str, ...] = ()  # keys of `csv`
    guessed_types: tuple[str, ...] = ()  # names of columns
    padded: tuple[str, ...] = ()  # folded names of columns that are text only for zeros as in 007


def union(queries: Sequence[exp.Select]) -> exp.Query:
    """A balanced tree, as there may be more queries than a tree may be deep."""
    if len(queries) == 1:
        return queries[0]
    half = len(queries) // 2
    left, right = (exp.Subquery(this=union(part)) for part in (queries[:half], queries[half:]))
    return exp.Union(this=left, expression=right, distinct=False)
