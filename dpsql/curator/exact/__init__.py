"""The only code that holds a query's exact results.

Each goes from the engine into a mechanism of `dpsql.privacy`, and all that leaves, as a `Known`,
has been through one. Exact totals decide one thing more: whether `measure_ahead` spares a round.
Its result is the same either way.
"""

from typing import Any

Exact = list[tuple[Any, ...]]  # the rows of a round's SQL
