"""The errors that Munilla Garrido et al. (2021) published. They are quoted, never measured."""

import csv
from pathlib import Path
from typing import Any

from benchmarks.errors import InputError, first_line

COLUMNS = ("library", "dataset", "column", "query", "epsilon", "mre")


def read(path: Path) -> list[dict[str, Any]]:
    try:
        with path.open(encoding="utf-8", newline="") as file:
            rows = csv.DictReader(file)
            if set(COLUMNS) - set(rows.fieldnames or ()):
                raise InputError(f"{path} must have the columns {', '.join(COLUMNS)}")
            return [
                {
                    "library": row["library"],
                    "dataset": f"{row['dataset']} {row['column']}",
                    "query": row["query"],
                    "epsilon": float(row["epsilon"]),
                    "mre": float(row["mre"]),
                }
                for row in rows
            ]
    except (OSError, ValueError, TypeError, csv.Error) as error:
        raise InputError(f"cannot read {path}: {first_line(error)}") from error
