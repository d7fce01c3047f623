"""Decide under which paths a source's Parquet files are read.

DuckDB makes a column of every folder such as year=2025 in a file's path, however far up. Only those
inside the source are meant, so the paths in the store have those folders and no others.
"""

import glob
import itertools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from dpsql.engines.versions.fixing import Fixed, alias, fix
from dpsql.engines.versions.lakehouse import refuse_ducklake, refuse_lakehouse
from dpsql.engines.versions.store import Store
from dpsql.policy.model import Table


@dataclass(frozen=True)
class Located:
    paths: Mapping[str, str]  # where each of the owner's files is read
    folders: Mapping[str, Sequence[str]]  # those between the top of the source and each of those
    fixed: Fixed | None


def locate(
    table: Table, base: Path, files: Sequence[str], token: str, store: Store, *, fixing: bool
) -> Located:
    """`base` is the policy's folder. Without `fixing`, no file is read."""
    paths = [path for file in files for path in (file, os.path.realpath(file))]
    refuse_ducklake(table, paths)
    folders = set(map(os.path.dirname, paths))
    refuse_lakehouse(table, (str(up) for f in map(Path, folders) for up in (f, *f.parents)))
    top = _top(table.source, base)
    below = {file: Path(os.path.relpath(file, top)).parent.parts for file in files}
    keyed = {file: [folder for folder in below[file] if "=" in folder] for file in files}
    is_partitioned = any(keyed.values())
    if not fixing and not (is_partitioned and "=" in top):
        return Located({file: file for file in files}, below, None)
    if is_partitioned and "=" in store.folder:
        problem = f"its folders cannot be told from those of the temporary folder {store.folder}"
        raise table.place.at("source").error(problem, "Set TMPDIR to a path that has no `=`.")
    names = {
        file: os.path.join(*keyed[file], f"{number}-{os.path.basename(file)[-50:]}")
        for number, file in enumerate(files)
    }
    fixed = (fix if fixing else alias)(store, table.source, token, names)
    return Located(fixed.paths, below, fixed)


def _top(source: str, base: Path) -> str:
    """The folder that the source names, or the last one above its file or its first wildcard."""
    written = Path(os.path.expanduser(source))
    if (base / written).exists():
        top = base / written if (base / written).is_dir() else (base / written).parent
    else:
        top = base.joinpath(*itertools.takewhile(lambda p: not glob.has_magic(p), written.parts))
    return direct(os.path.join(top, ""))


def direct(file: str) -> str:
    """The path without `..`, as messages show it. Links below that keep their names."""
    above, up, below = file.rpartition(f"{os.sep}..{os.sep}")
    return os.path.join(os.path.realpath(above + up), below) if up else file
