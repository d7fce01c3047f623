"""The `csv` key of a table: how its file is written. What it leaves out is guessed."""

from dataclasses import dataclass

from dpsql.policy.section import Section


@dataclass(frozen=True)
class CsvFormat:
    delimiter: str | None = None


def read_csv_format(section: Section) -> CsvFormat:
    section.only(("delimiter",))
    return CsvFormat(section.get("delimiter", str))
