"""Columns with one row a person: the paper's generated and real sets, and the user's own."""

import glob
import hashlib
import math
from pathlib import Path

import duckdb
import numpy as np

from benchmarks.errors import InputError, first_line
from benchmarks.tasks import CALLS, Column, Statistic

REAL = {  # under the paper's names: the files, their column, and its upper bound
    "education absences": (("student-mat.csv", "student-por.csv"), "absences", 93),
    "education grade": (("student-mat.csv", "student-por.csv"), "G3", 20),
    "census age": (("adult.csv",), "age", 100),
    "census hrs": (("adult.csv",), "hours_per_week", 80),
}
NUMBERS = ("int", "integer", "float", "double", "decimal")  # how the names of their types end


def generated(folder: Path, rows: int, skew: int, spread: int) -> Column:
    """Skew-normal values at location 0, the same on every call, bounded by their own extremes."""
    path = folder / f"skew-normal-{rows}-{skew}-{spread}.parquet"
    with duckdb.connect() as plain:
        if not path.exists():
            random, lean = np.random.default_rng([rows, skew, spread]), skew / math.hypot(1, skew)
            values = np.abs(random.standard_normal(rows)) * (spread * lean)
            values += random.normal(0, spread * math.sqrt(1 - lean**2), rows)
            plain.register("drawn", {"x": values})
            _write(plain.table("drawn"), path)
        ((low, high),) = plain.read_parquet(str(path)).aggregate("min(x), max(x)").fetchall()
    return Column(f"n={rows} skew={skew} scale={spread}", path, rows, low, high)


def real(source: Path, folder: Path) -> list[Column]:
    """Those of the paper's four columns whose files are in `source`."""
    found = []
    for name, (names, column, high) in REAL.items():
        files = [source / each for each in names]
        if all(file.is_file() for file in files):
            digest = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
            path = folder / f"{column}-{digest[:12]}.parquet"
            try:
                with duckdb.connect() as plain:
                    rows = plain.read_csv([glob.escape(str(file)) for file in files])
                    cell = duckdb.ColumnExpression(column).cast("DOUBLE").alias("x")
                    found.append(_clipped(rows.select(cell), name, path, 0.0, float(high))[0])
            except duckdb.Error as error:
                raise InputError(f"cannot read {files[0]}: {first_line(error)}") from error
    if not found:
        raise InputError(f"{source} has neither adult.csv nor student-mat.csv and student-por.csv")
    return found


def own(file: Path, name: str, low: float, high: float, path: Path) -> tuple[Column, int, int]:
    """A clean copy at `path`, how many values were NULL or NaN, and how many were clipped."""
    if not low < high:
        raise InputError("--min must be less than --max")
    if max(abs(low), abs(high)) > 1e100:
        raise InputError("--min and --max must lie within ±1e100")
    if not file.is_file():
        raise InputError(f"there is no file {file}")
    try:
        with duckdb.connect() as plain:
            rows = plain.read_parquet(glob.escape(str(file.resolve())))
            if name not in rows.columns:
                raise InputError(f"there is no column {name}; there are {', '.join(rows.columns)}")
            place = rows.columns.index(name)
            if not rows.types[place].id.endswith(NUMBERS):
                raise InputError(f"the column {name} holds {rows.types[place]}, not numbers")
            return _clipped(rows.select(f"#{place + 1}::DOUBLE AS x"), name, path, low, high)
    except duckdb.Error as error:
        raise InputError(f"cannot read {file} as Parquet: {first_line(error)}") from error


def truths(column: Column) -> dict[Statistic, float]:
    with duckdb.connect() as plain:
        (row,) = (
            plain.read_parquet(str(column.path)).aggregate(", ".join(CALLS.values())).fetchall()
        )
    return dict(zip(CALLS, map(float, row), strict=True))


def _clipped(
    rows: duckdb.DuckDBPyRelation, name: str, path: Path, low: float, high: float
) -> tuple[Column, int, int]:
    present, clipped = "NOT isnan(x)", f"least(greatest(x, {low:.17e}), {high:.17e})"
    ((total, kept, outside),) = rows.aggregate(
        f"count(*), count(*) FILTER ({present}), count(*) FILTER ({present} AND x <> {clipped})"
    ).fetchall()
    if kept < 2:
        raise InputError(f"the column {name} has fewer than two values")
    _write(rows.filter(present).select(f"{clipped} AS x"), path)
    return Column(name, path, kept, low, high), total - kept, outside


def _write(rows: duckdb.DuckDBPyRelation, path: Path) -> None:
    """A run that is cut short leaves no half of a file under the name."""
    path.parent.mkdir(parents=True, exist_ok=True)
    rows.write_parquet(str(unfinished := path.with_suffix(".unfinished")))
    unfinished.replace(path)
