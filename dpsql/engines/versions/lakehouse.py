"""Refuse Parquet files that belong to a Delta, Iceberg or Hudi table.

Such a table keeps the files that it has replaced, and may list deleted rows apart from them. Read
as plain Parquet it would count people twice, and those who have been erased.
"""

import glob
from collections.abc import Callable, Iterable

from dpsql.policy.model import Table

# What each keeps in its top folder.
_MARKS = {
    "_delta_log": "a Delta",
    "metadata/*.metadata.json*": "an Iceberg",
    ".hoodie": "a Hudi",
}
_FIX = (
    "Read as plain Parquet, it would give rows that were deleted or replaced. Export its current "
    "rows to Parquet in another folder, or name it as a table of Spark's catalog."
)

Exists = Callable[[str, str], bool]  # whether a folder has something that matches a pattern


def exists_here(folder: str, pattern: str) -> bool:
    return bool(glob.glob(pattern, root_dir=folder))


def refuse_lakehouse(table: Table, folders: Iterable[str], exists: Exists = exists_here) -> None:
    """`folders` are all those above the source's files, as the source may be a part of a table."""
    for folder in sorted(set(folders)):
        for mark, kind in _MARKS.items():
            if exists(folder, mark):
                problem = f"`{table.source}` has files of {kind} table, which is at {folder}"
                raise table.place.at("source").error(problem, _FIX)
