"""Match the frames given to `connect` with the tables that have no `source`. No cell is read."""

import sys
from collections.abc import Mapping

from dpsql.engines.frames import require
from dpsql.errors import InterfaceError, PolicyError, did_you_mean
from dpsql.policy.model import Policy, Table
from dpsql.sql.types import fold

_FRAMES = {
    "pandas": ("DataFrame",),
    "polars": ("DataFrame", "LazyFrame"),
    "pyarrow": ("Table", "RecordBatch"),
}


def match_frames(policy: Policy, tables: Mapping[str, object] | None) -> dict[str, object]:
    """A frame for each table that has no source, by folded name."""
    if not isinstance(tables, Mapping | None):
        raise InterfaceError(
            f'`tables` is a dict such as {{"events": frame}}, not a {type(tables).__name__}.'
        )
    frames: dict[str, object] = {}
    for name, frame in (tables or {}).items():
        _check_name(name, policy)
        if fold(name) in frames:
            raise InterfaceError(f"`tables` has `{name}` twice, as SQL ignores case. Keep one.")
        _check_frame(name, frame)
        frames[fold(name)] = frame
    for key, table in policy.tables.items():
        if not table.source and key not in frames:
            raise no_frame(table)
    if frames:
        require("pyarrow", "Reading a frame")
    return frames


def no_frame(table: Table) -> PolicyError:
    fix = (
        f'Add source = "{table.name}.parquet", or another file, glob, folder or table. Only Python '
        f'can give a frame instead: dpsql.connect(policy, tables={{"{table.name}": frame}}).'
    )
    return table.place.at("source").error("is missing", fix)


def library_of(frame: object) -> str | None:
    """Nothing is imported, as a frame's library has been already."""
    for library, classes in _FRAMES.items():
        if any(isinstance(frame, getattr(sys.modules.get(library), c, ())) for c in classes):
            return library
    return None


def _check_name(name: object, policy: Policy) -> None:
    if not isinstance(name, str):
        raise InterfaceError(f"A key of `tables` is a table's name, not a {type(name).__name__}.")
    waiting = [table.name for table in policy.tables.values() if not table.source]
    if (table := policy.tables.get(fold(name))) is None:
        near = did_you_mean(name, waiting or (t.name for t in policy.tables.values()), cutoff=0)
        problem = f"a frame was given for `{name}`, but there is no such table"
        raise policy.place.error(problem, f"{near} A frame needs a [tables.NAME] with no source.")
    if table.source:
        fix = f"{did_you_mean(name, waiting)} Remove the source, or leave the frame out.".lstrip()
        raise table.place.error("has a `source`, and was also given a frame", fix)


def _check_frame(name: str, frame: object) -> None:
    if library_of(frame):
        return
    problem = (
        f"The frame for `{name}` must be a pandas or Polars DataFrame, a LazyFrame or an Arrow "
        f"table, not a {type(frame).__name__}."
    )
    if hasattr(frame, "__arrow_c_stream__") and not hasattr(frame, "__len__"):
        problem += " A stream that was read before would seem empty, so pass pyarrow.table(stream)."
    raise InterfaceError(problem)
