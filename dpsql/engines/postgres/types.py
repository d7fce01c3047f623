"""The type of PostgreSQL's that holds each of DuckDB's."""

from dpsql.engines.translation.values import ZONED, Unsupported, extent, is_exact
from dpsql.sql.types import Kind, kind

INTEGERS = {
    "smallint": extent("SMALLINT"),
    "integer": extent("INTEGER"),
    "bigint": extent("BIGINT"),
}
_OTHERS = {
    **{name: name.lower() for name in ("BOOLEAN", "DATE", "TIMESTAMP", "TIME", "UUID")},
    **{"FLOAT": "real", "DOUBLE": "float8", "VARCHAR": "text", ZONED: "timestamptz"},
    "BLOB": "bytea",
}


def type_for(type_: str) -> str:
    """A numeric has no precision, so no cast to it can fail. It is kept in range by its forms."""
    if is_exact(type_):
        whole = (name for name, values in INTEGERS.items() if values.holds(extent(type_)))
        return next(whole, "numeric") if kind(type_) is Kind.INTEGER else "numeric"
    if type_ not in _OTHERS:
        raise Unsupported(f"values of type {type_}")
    return _OTHERS[type_]
