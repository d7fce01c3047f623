"""Results on disk, a line at a time, so that a run can be cut short and resumed."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

Record = dict[str, Any]


class Journal:
    """The results of one set of settings. A library's are kept under its fingerprint."""

    def __init__(self, folder: Path, fingerprints: Mapping[str, str]) -> None:
        self.folder, self._fingerprints = folder, fingerprints
        folder.mkdir(parents=True, exist_ok=True)

    def add(self, part: str, library: str, job: str, record: Record) -> None:
        with self._file(part, library).open("a", encoding="utf-8") as file:
            file.write("\n" + json.dumps([job, record]))

    def read(self, part: str, library: str) -> dict[str, Record]:
        """The latest record of each job."""
        records = {}
        if (path := self._file(part, library)).exists():
            for line in path.read_text(encoding="utf-8").splitlines():
                with suppress(json.JSONDecodeError):  # blank, or cut short
                    job, records[job] = json.loads(line)
        return records

    def everything(self, part: str) -> list[Record]:
        return [
            {"library": library, **record}
            for library in self._fingerprints
            for record in self.read(part, library).values()
        ]

    def forget(self, part: str, library: str) -> None:
        self._file(part, library).unlink(missing_ok=True)

    def _file(self, part: str, library: str) -> Path:
        return self.folder / f"{part}-{library}-{self._fingerprints[library]}.jsonl"
