"""Find out before the charge what would else fail after it, for a reason that is public.

What only an earlier round could tell is made up here, so nothing depends on a private row.
"""

from collections.abc import Iterator, Sequence
from typing import Protocol, runtime_checkable
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from sqlglot import exp

from dpsql.curator.columns import keys
from dpsql.engines import Engine
from dpsql.engines.sandbox.sandbox import Sandbox
from dpsql.rewrite.measure_ahead import LIMITS
from dpsql.rewrite.quantiles import WINDOWS
from dpsql.rewrite.rounds import FindQuantiles, NoisyTable
from dpsql.rewrite.rows import GROUPS
from dpsql.rewrite.subsamples import SPLITS, split_by
from dpsql.sql.data import Data, DataColumn
from dpsql.sql.trees import Expr, fill, find_all, template
from dpsql.stops import Failed

# Rehearsing can take longer than the query does. Up to these sizes its rounds are fixed SQL around
# rows that the engine has bound, and are far from any limit.
_FEW_TERMS, _SHORT_SQL = 300, 50_000
# For each `$name` that is no integer, by its first word.
_MADE_UP = {"offset": 0.5, "factor": 0.5, "density": 0.5, "spread": 1.5, "rings": False}
_COMING_ALONG = {
    LIMITS: {"tally": "INTEGER", "bar": "BIGINT"},
    WINDOWS: {"probe": "INTEGER", "group_id": "INTEGER", "start": "BIGINT", "upper": "BOOLEAN"},
    SPLITS: {"group_id": "INTEGER", "buckets": "BIGINT"},
}


@runtime_checkable
class _Translating(Protocol):
    def rehearse(self, query: Expr, *tables: Data) -> None: ...

    def accept(self, table: Data) -> None: ...


def rehearse_rounds(
    table: NoisyTable, bound: str | None, handed: Sequence[Data], engine: Engine
) -> None:
    """Refuse a table if the engine could not translate or plan one of its rounds.

    `bound` is the engine's SQL for the table's rows, and `handed` the tables that those read.
    """
    if not isinstance(engine, _Translating):
        return
    if table.keys and table.groups:
        engine.accept(Data(GROUPS, keys(table, table.groups)))
    terms = sum(tally.terms for tally in table.tallies.values())
    if terms <= _FEW_TERMS and len(bound or "") <= _SHORT_SQL:
        return
    empty = [
        Data(name, [DataColumn(column, type_, []) for column, type_ in types.items()])
        for name, types in _COMING_ALONG.items()
    ]
    for sql in _queries(table):
        names = (slot.name for slot in find_all(sql, exp.Placeholder))
        filled = fill(sql, {name: _MADE_UP.get(name.partition("_")[0], 2) for name in names})
        engine.rehearse(filled, *handed, Data(GROUPS, keys(table, ())), *empty)


def require_zone(answer: Data, sandbox: Sandbox) -> None:
    """DuckDB knows some time zones, such as PST, in which Python could not be given a moment."""
    if not any("TIMESTAMP WITH TIME ZONE" in column.type for column in answer.columns):
        return
    ((zone,),) = sandbox.rows(template("SELECT current_setting('TimeZone')"))
    try:
        ZoneInfo(zone)
    except (ZoneInfoNotFoundError, ValueError):
        raise Failed(
            f"The answer has a TIMESTAMPTZ, but Python does not know the time zone `{zone}`. Set "
            "TZ to a name such as Europe/Oslo, or cast the value to TIMESTAMP."
        ) from None


def _queries(table: NoisyTable) -> Iterator[Expr]:
    for step in reversed(table.rounds):  # the widest comes last, and is the likeliest to be refused
        if isinstance(step, FindQuantiles) and any(each.of for each in step.quantiles):
            yield from (split_by("key", step.sql, q.of, 1) for q in step.quantiles if q.of)
        else:
            yield from (part for part in vars(step).values() if isinstance(part, Expr))
