"""Bring the rows of a result into Python, as long as they are within the limits.

Only for the sandbox: whether a limit is met must not depend on an exact private result.
"""

import itertools
import math
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from dpsql.engines.embedded import Connection, apart
from dpsql.stops import OutOfMemory, TooLarge

MAX_ROWS = 10_000_000
MAX_BYTES = 4 * 10**9  # where the policy has no memory limit

_FIRST_BATCH, _BATCH_BYTES = 8, 10**6
_BYTES_BEFORE_COUNTING = 20 * 10**6

See = Callable[[Sequence[tuple[Any, ...]]], None]  # is shown each batch, and may raise


def read(
    cursor: Connection, sql: str, most_bytes: int, count: Callable[[], int], see: See
) -> tuple[list[str], list[tuple[Any, ...]]]:
    """A query's types and rows. Once they are many, `count` is asked how many there will be."""
    result = _Result(cursor, most_bytes, see)
    if apart(cursor, lambda: result.start(sql)):
        _limit(count())
        apart(cursor, lambda: result.extend(math.inf))
    return result.types, result.rows


class _Result:
    def __init__(self, cursor: Connection, most_bytes: int, see: See) -> None:
        self.types, self.rows = list[str](), list[tuple[Any, ...]]()
        self._cursor, self._most_bytes, self._see, self._bytes = cursor, most_bytes, see, 0

    def start(self, sql: str) -> bool:
        self.types = [str(column[1]) for column in self._cursor.execute(sql).description]
        return self.extend(_BYTES_BEFORE_COUNTING)

    def extend(self, until_bytes: float) -> bool:
        """Whether there may be more rows."""
        nested = any(type_.endswith("]") or "STRUCT" in type_ for type_ in self.types)
        while self._bytes < until_bytes:
            if not (batch := self._cursor.fetchmany(self._batch_size())):
                return False
            self._see(batch)
            self.rows += batch
            _limit(len(self.rows))
            values = itertools.chain.from_iterable(batch)
            self._bytes += _size(values) if nested else sum(map(sys.getsizeof, values))
            self._bytes += 2 * len(batch) * sys.getsizeof(batch[0])  # with its row of intervals
            if self._bytes > self._most_bytes:
                raise OutOfMemory
        return True

    def _batch_size(self) -> int:
        """Rows can be huge, so a batch is sized by those before it."""
        rows = len(self.rows)
        return min(8 * rows, 1 + _BATCH_BYTES * rows // self._bytes) if rows else _FIRST_BATCH


def _limit(rows: int) -> None:
    if rows > MAX_ROWS:
        raise TooLarge(
            f"an answer, or a subquery on public or noisy rows, may have at most {MAX_ROWS:,} rows",
            "Add a LIMIT or a filter, aggregate, or look for a join that lacks its condition.",
        )


def _size(values: Iterable[object]) -> int:
    size = 0
    for value in values:
        size += sys.getsizeof(value)
        if isinstance(value, list | tuple | dict):
            size += _size(value.values() if isinstance(value, dict) else value)
    return size
