"""Run the mechanisms of a noisy table. What one releases is all that the next can see."""

from dpsql.curator.sizes import limit_selected
from dpsql.kernel.table import PrivateTable
from dpsql.mechanisms.table import NoisyTable, Released


def run(table: NoisyTable, private: PrivateTable) -> Released:
    released = Released(table, table.groups or (), dict(table.quantities))
    for mechanism in table.mechanisms:
        private = private.over(released.groups)
        mechanism.run(private, released)
        limit_selected(table, len(released.groups))
    return released
