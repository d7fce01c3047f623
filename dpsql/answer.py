"""All that an analyst sees of one statement."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dpsql.privacy.accounting import Cost
from dpsql.sql.data import Field
from dpsql.tagged import tagged, untagged

Row = tuple[Any, ...]
Interval = tuple[Any, Any]


@dataclass(frozen=True)
class Answer:
    columns: list[Field]  # none for a statement that gives no rows, such as SET
    rows: list[Row]
    intervals: list[tuple[Interval | None, ...]]
    cost: Cost
    notes: list[str]
    is_plan: bool = False  # the lines of EXPLAIN


def cells_to_json(answer: Answer) -> dict[str, Any]:
    """Its `rows` and `intervals`, as tagged values."""
    return {
        "rows": [tagged(list(row)) for row in answer.rows],
        "intervals": [[ends and tagged(list(ends)) for ends in row] for row in answer.intervals],
    }


def cells_from_json(
    cells: Mapping[str, Any],
) -> tuple[list[Row], list[tuple[Interval | None, ...]]]:
    rows, intervals = untagged(cells["rows"]), untagged(cells["intervals"])
    return list(map(tuple, rows)), [tuple(c and tuple(c) for c in row) for row in intervals]


def listing(names: Sequence[str], rows: list[Row]) -> Answer:
    """Rows that cost nothing and have no noise, such as a plan or the list of tables."""
    columns = [Field(name, "VARCHAR") for name in names]
    return Answer(columns, rows, [(None,) * len(names)] * len(rows), Cost(0.0), [])
