"""What a report is made from."""

import statistics
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from benchmarks.running.journal import Record
from benchmarks.running.libraries import OURS, Library


@dataclass(frozen=True)
class Results:
    libraries: dict[str, Library]
    versions: dict[str, str]  # or why the library cannot run
    records: dict[str, list[Record]]  # by part
    published: list[Record]
    runs: int  # of a finished utility cell
    cells: int  # in the utility part
    suites: dict[str, int]  # how many queries each has

    def of(self, part: str, **equal: Any) -> list[Record]:
        return where(self.records.get(part, []), **equal)

    def within(self, part: str) -> dict[str, str]:
        """The titles of the libraries that take part."""
        return {name: each.title for name, each in self.libraries.items() if part in each.parts}

    def finished(self, **equal: Any) -> list[Record]:
        return self.of("utility", status="ok", runs=self.runs, **equal)

    def utility_ratios(self, library: str, error: str = "mre", **equal: Any) -> list[float]:
        return ratios(self.finished(**equal), library, error, "dataset", "query", "epsilon")

    def people_ratios(self, library: str) -> list[float]:
        return ratios(self.of("people", status="ok"), library, "median_error", "query")

    def median(self, measure: str, **equal: Any) -> float | None:
        """Over the runs of one timed job."""
        found = [each[measure] for each in self.of("scale", status="ok", **equal)]
        return statistics.median(found) if found else None


def where(records: Iterable[Record], **equal: Any) -> list[Record]:
    return [each for each in records if all(each.get(k) == v for k, v in equal.items())]


def distinct(records: Iterable[Record], field: str) -> list[Any]:
    return list(dict.fromkeys(each[field] for each in records))


def ratios(records: list[Record], library: str, error: str, *keys: str) -> list[float]:
    """Its error over dpsql's, in each cell where both have one that is not 0."""
    cells = defaultdict[tuple[Any, ...], dict[str, float]](dict)
    for each in records:
        if each[error]:
            cells[tuple(each[key] for key in keys)][each["library"]] = each[error]
    return [cell[library] / cell[OURS] for cell in cells.values() if {library, OURS} <= set(cell)]
