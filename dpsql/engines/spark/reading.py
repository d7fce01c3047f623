"""Read a source whole before the charge, so that no row of it can fail a query after it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from dpsql.engines.spark.calls import Frame
from dpsql.engines.spark.dialect import quoted
from dpsql.engines.spark.sources import Found
from dpsql.engines.spark.types import type_for

_FILE = ("file_path", "file_size", "file_modification_time")


def identity_of(found: Found) -> str | None:
    """Something that changes when its files do. A view has none, nor a table without files."""
    if found.stored is None:
        return found.identity
    with suppress(Exception):
        about = found.stored.metadataColumn("_metadata")
        files = found.stored.select(*(about[name].alias(name) for name in _FILE)).distinct()
        return str(fingerprint(files, _FILE))
    return None


def fingerprint(frame: Frame, names: Sequence[str]) -> tuple[int, object]:
    """The number of rows, and a sum that every cell of these columns goes into."""
    cells = ", ".join(f"{name}, {name} IS NULL" for name in map(quoted, names))
    hashes = f"sum(CAST(xxhash64({cells}) AS DECIMAL(38,0)))"
    ((count, total),) = frame.selectExpr("count(*)", hashes).collect()
    return count, total


def kept(frame: Frame, types: Mapping[str, str], names: Sequence[str]) -> Frame:
    """The rows, computed now, with NULL in all but the named columns.

    It is not enough that a view can be read whole. Spark moves a query's filter into it, where that
    can meet a row that the view itself leaves out, and fail on it.
    """
    cells = {
        n: quoted(n) if n in names else f"CAST(NULL AS {type_for(t)})" for n, t in types.items()
    }
    items = (f"{cell} AS {quoted(name)}" for name, cell in cells.items())
    return frame.selectExpr(*items).localCheckpoint(eager=True)
