"""The limit on noisy values. It counts listed groups and released ones, never those with rows."""

from collections.abc import Sequence

from dpsql.mechanisms.table import NoisyTable
from dpsql.stops import TooLarge

MAX_VALUES = 10_000_000  # groups times aggregates; each takes a draw of noise, or several

_BYTES_A_GROUP, _BYTES_A_VALUE = 700, 300  # roughly, with keys, terms and intervals
_HINT = "Ask for fewer aggregates, group by coarser keys, or narrow the groups with WHERE."


def limit_listed(tables: Sequence[NoisyTable], memory_limit: int | None) -> None:
    groups = sum(len(table.groups or ()) for table in tables)
    _limit(values := sum(len(table.groups or ()) * len(table.outputs) for table in tables))
    if memory_limit and groups * _BYTES_A_GROUP + values * _BYTES_A_VALUE > memory_limit:
        limit = f"{groups:,} groups with {values:,} noisy values would not fit a query's"
        raise TooLarge(f"{limit} memory_limit of {memory_limit / 1e6:,.0f} MB", _HINT)


def limit_selected(table: NoisyTable, released_groups: int) -> None:
    _limit(released_groups * len(table.outputs))


def _limit(values: int) -> None:
    if values > MAX_VALUES:
        limit = f"a query may have at most {MAX_VALUES:,} noisy values (groups times aggregates)"
        raise TooLarge(limit, _HINT)
