"""A source's coarse size. Beside its columns, this is all that a server's clock tells of it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from dpsql.engines import Engine
from dpsql.errors import OperationalError
from dpsql.policy.schema import TableSchema
from dpsql.sql.trees import Expr, call, column, select, template
from dpsql.sql.types import Kind, fold, kind
from dpsql.sql.views import source_table, sources_in

FEWEST_ROWS = 4096  # smaller tables all have this size, as their time goes on other things
NARROWEST = 16  # characters

_LONGEST = 2**16  # no one text counts for more in a column's width
_CHARACTERS = f"SUM(CASE WHEN $n > {_LONGEST} THEN {_LONGEST} ELSE $n END)"


@dataclass(frozen=True)
class Size:
    version: object  # of the source, or None if it has none
    rows: int
    widths: Mapping[str, int]  # the characters in a row of each text column, by folded name


def measure(engine: Engine, entry: TableSchema, version: object) -> Size:
    """Read a source once, in a way that no query has a say in. No exact figure leaves here."""
    texts = [each.name for each in entry.stored.values() if kind(each.type) is Kind.TEXT]
    each = (template(_CHARACTERS, n=call("length", column(name))) for name in texts)
    items = [template("COUNT(*)"), *each]
    count, *lengths = _one_row(engine, select(items, source_table(entry.table.name)))
    rows = round_rows(count)
    widths = (round_width(length / rows) for length in lengths)
    return Size(version, rows, dict(zip(map(fold, texts), widths, strict=True)))


def round_rows(rows: int) -> int:
    """Up to the next of 4096, 6144, 8192, 12288, 16384, ..."""
    step = 1 << max(rows, FEWEST_ROWS).bit_length() - 2
    return max(-(-rows // step) * step, FEWEST_ROWS)


def round_width(characters: float) -> int:
    """Up to the next of 16, 64, 256, ..."""
    return int(4 ** math.ceil(math.log2(max(characters, NARROWEST)) / 2))


def _one_row(engine: Engine, query: Expr) -> list[int]:
    """The integers that a query gives, before any charge. NULL counts as 0."""
    try:
        with engine.reading() as read:
            return [int(cell or 0) for cell in read(query)[0]]
    except OperationalError as error:
        if type(error) is not OperationalError:  # a limit was met, and the error says which
            raise
    names = ", ".join(f"`{name}`" for name in sources_in(query)) or "A table"
    raise OperationalError(f"{names} cannot be read to find its size. Nothing was charged.")
