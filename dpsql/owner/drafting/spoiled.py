"""Find the columns that stray cells have made text.

With very few, a column gets the type of the rest, so that the check names their lines. With more it
stays text, as they may be codes that a number would lose. The owner is told of both.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from dpsql.errors import PolicyError
from dpsql.owner import toml
from dpsql.owner.drafting.profile import Candidate
from dpsql.owner.reader import Opened, Reader
from dpsql.policy.model import Declared
from dpsql.sql.trees import call, cast, column, literal, template
from dpsql.sql.types import fold
from dpsql.sql.views import source_table

_MOST, _NEARLY_ALL = 0.8, 0.95
_CODE = r"0\d+"
_LOOKS = {
    "DATE": ("dates", r"\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}"),
    "BIGINT": ("whole numbers", r"0|-?[1-9]\d{0,17}"),
    "DOUBLE": ("numbers", r"-?(0|[1-9]\d{0,17})([.,]\d+){0,6}"),
}
_COUNTS = "SELECT count($cell), count(*) FILTER (WHERE $is_code) FROM $table"


def mended(reader: Reader, opened: Opened, columns: Sequence[Candidate]) -> dict[Candidate, str]:
    """The type of each guessed column in which nearly all cells fit one. None may be an id."""
    types = {}
    for found in (c for c in columns if c.name in opened.source.guessed_types):
        if found.meaning.is_id or not (type_ := _likely_type(found)):
            continue
        cell, table = column(found.name), source_table(found.table)
        is_code = call("regexp_full_match", cast(cell, "VARCHAR"), literal(_CODE))
        counts = template(_COUNTS, cell=cell, is_code=is_code, table=table)
        [(cells, codes)] = reader.rows(counts)
        if codes:
            continue
        declared = {**opened.table.columns, fold(found.name): Declared(found.name, type=type_)}
        with suppress(PolicyError):  # its dates or its decimal mark may be ambiguous
            reader.open(replace(opened.table, columns=declared))
            [(fitting, _)] = reader.rows(counts)
            if fitting >= _NEARLY_ALL * cells:
                types[found] = type_
        reader.open(opened.table)
    return types


def spoiled(found: Candidate, pinned: str | None) -> str | None:
    """What to tell the owner, which quotes no cell."""
    if not (type_ := _likely_type(found)):
        return None
    name, what = toml.key(found.name), _LOOKS[type_][0]
    if pinned:
        return (
            f"{name} is read as {what}, so any other cell is NULL. `dpsql check` lists those. "
            'To keep them, give it type = "VARCHAR".'
        )
    return (
        f"{name} is read as text, but may be {what}. If so, give it "
        f'type = "{type_}", and `dpsql check` lists any cells that do not fit.'
    )


def _likely_type(found: Candidate) -> str | None:
    if found.type != "VARCHAR" or any(re.fullmatch(_CODE, cell) for cell in found.cells):
        return None
    fits = {t: sum(bool(re.fullmatch(p, c)) for c in found.cells) for t, (_, p) in _LOOKS.items()}
    type_ = max(fits, key=fits.__getitem__)
    return type_ if found.cells and fits[type_] >= _MOST * len(found.cells) else None
