"""The `csv` key of a table: how its files are written. What it leaves out is guessed."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from dpsql.errors import PolicyError
from dpsql.policy.section import Place, Section, dotted
from dpsql.sql.types import fold

ALIGNED = "spaces"  # the `delimiter` of columns that are aligned with spaces
CELL_KEYS = ("date_format", "decimal", "missing")  # which one column may have for itself


@dataclass(frozen=True)
class Setting:
    """One key under `csv` and its value, for the whole table or for one column."""

    key: str
    value: str | int | tuple[str, ...]
    column: str | None = None

    def __str__(self) -> str:
        """As a line of TOML under [tables.NAME.csv]."""
        key = self.key if self.column is None else dotted("columns", self.column, self.key)
        value = "'\"'" if self.value == '"' else json.dumps(self.value, ensure_ascii=False)
        return f"{key} = {value}"


@dataclass(frozen=True)
class CsvFormat:
    delimiter: str | None = None
    encoding: str | None = None
    skip: int | None = None  # lines above the header
    names: tuple[str, ...] | None = None  # of the columns of a file that has no header
    date_format: str | None = None
    decimal: str | None = None
    quote: str | None = None
    escape: str | None = None  # of a quote inside quotes, unless that is doubled
    sheet: str | None = None
    missing: tuple[str, ...] | None = None  # cells that stand for NULL, in text columns too
    footer: int | None = None  # rows at the end that are no people
    subtotals: tuple[str, ...] | None = None  # the labels of such rows, wherever they are
    find_totals: bool | None = None  # whether a row that looks like a total refuses the file
    stray_quotes: bool | None = None  # whether lines that look like rows are rows, even in quotes
    columns: tuple[Setting, ...] = ()  # where one column differs from the rest

    def settings(self) -> list[Setting]:
        """All that it says."""
        said = ((f.name, getattr(self, f.name)) for f in fields(self) if f.name != "columns")
        return [*(Setting(key, value) for key, value in said if value is not None), *self.columns]

    def having(self, *settings: Setting) -> "CsvFormat":
        whole: dict[str, Any] = {s.key: s.value for s in settings if s.column is None}
        own = {(fold(s.column), s.key): s for s in (*self.columns, *settings) if s.column}
        return replace(self, **whole, columns=tuple(own.values()))

    def of(self, column: str) -> "CsvFormat":
        """The format as it holds for one column."""
        own = (s for s in self.columns if fold(s.column or "") == fold(column))
        return replace(self, columns=()).having(*(Setting(s.key, s.value) for s in own))


class AmbiguityError(PolicyError):
    """A table's files can be read in several ways. Any one of `choices` settles it."""

    def __init__(self, table: Place, problem: str, choices: Sequence[Setting], fix: str = ""):
        fix = fix or f"Write {' or '.join(f'csv = {{ {choice} }}' for choice in choices)}."
        super().__init__(*table.at("csv", choices[0].key).error(problem, fix).args)
        self.table, self.problem, self.choices = table.keys[-1], problem, tuple(choices)


def read_csv_format(section: Section) -> CsvFormat:
    settings = _settings(section.only([field.name for field in fields(CsvFormat)]), None)
    for column, own in section.section("columns").sections():
        settings += _settings(own.only(CELL_KEYS), column)
    csv = CsvFormat().having(*settings)
    if csv.escape and not (csv.quote and csv.escape in (csv.quote, "\\")):
        fix = r"""Write quote = '"' with escape = '"' or '\'."""
        raise section.place.at("escape").error("does not go with `quote`", fix)
    if csv.quote and csv.quote == csv.delimiter:
        raise section.place.at("quote").error("is the delimiter too", "Change one of them.")
    return csv


def _settings(section: Section, column: str | None) -> list[Setting]:
    settings: list[Setting] = []
    for key, (type_, holds, wanted) in _KEYS.items():
        if (value := section.get(key, type_)) is not None:
            if not holds(value):
                raise section.place.at(key).error(f"cannot be {value!r}", f"Write {wanted}.")
            settings.append(Setting(key, tuple(value) if type_ is list else value, column))
    return settings


def _is_encoding(name: str) -> bool:
    try:
        b"text".decode(name, "replace")
    except (LookupError, ValueError):
        return False
    return True


def _are_names(names: list[object]) -> bool:
    good = {fold(name) for name in names if isinstance(name, str) and name and name.isprintable()}
    return 0 < len(good) == len(names)


def _is_date_format(text: str) -> bool:
    """Whether it has one year, month and day, and only codes that DuckDB reads."""
    codes = re.findall("%(.?)", text)
    whole = all(sum(map(codes.count, part)) == 1 for part in ("Yy", "mbB", "d"))
    return whole and len(set(codes)) == len(codes) and set(codes) <= set("YymbBdaAHIMSfp")


def _are_markers(markers: list[object]) -> bool:
    return all(isinstance(marker, str) and marker.isprintable() for marker in markers)


_KEYS: dict[str, tuple[type, Callable[[Any], object], str]] = {
    "delimiter": (
        str,
        re.compile(rf'[^"\r\n]|{ALIGNED}').fullmatch,
        rf'one character, such as ";" or "\t", or "{ALIGNED}"',
    ),
    "encoding": (str, _is_encoding, 'one such as "utf-8" or "windows-1252"'),
    "skip": (int, lambda skip: skip >= 0, "the number of lines above the header"),
    "names": (list, _are_names, 'different names, such as ["id", "age"]'),
    "date_format": (str, _is_date_format, 'a whole date, such as "%d/%m/%Y"'),
    "decimal": (str, lambda mark: mark in (".", ","), '"." or ","'),
    "quote": (str, lambda mark: mark in ('"', "'"), "a double or a single quote"),
    "escape": (str, bool, "the quote or a backslash"),
    "sheet": (str, bool, "the name of a sheet"),
    "missing": (list, _are_markers, 'a list of texts, such as ["NA", "-99"]'),
    "footer": (int, lambda rows: rows >= 0, "the number of rows below the table"),
    "subtotals": (list, _are_markers, 'a list of labels, such as ["Subtotal", "Sum *"]'),
    "find_totals": (bool, lambda _: True, "true or false"),
    "stray_quotes": (bool, lambda _: True, "true or false"),
}
