"""Read each of PostgreSQL's types as one of DuckDB's, by an expression that cannot fail.

A cast from a domain or a varchar only relabels, so indexes and statistics still apply to it.
"""

from dataclasses import dataclass
from fractions import Fraction

from dpsql.engines.postgres.types import type_for
from dpsql.engines.translation.values import ZONED, Value, extent, is_exact, numeral
from dpsql.sql.types import Kind, kind

_PLAIN = {
    **{"bool": "BOOLEAN", "int2": "SMALLINT", "int4": "INTEGER", "int8": "BIGINT"},
    **{"float4": "FLOAT", "float8": "DOUBLE", "text": "VARCHAR", "bytea": "BLOB", "uuid": "UUID"},
    **{"date": "DATE", "time": "TIME", "timestamp": "TIMESTAMP", "timestamptz": ZONED},
}
_CAST = {"oid": "BIGINT", **dict.fromkeys(("varchar", "bpchar", "name"), "VARCHAR")}
# Of the other types, those whose values are equal just when they are printed alike.
_ONE_SPELLING = {"anyenum", "char", "inet", "cidr", "macaddr", "macaddr8", "bit", "varbit"}
_MOST_DIGITS = 38
_AS_DOUBLE = """CASE WHEN abs({0}) > 1.7976931348623157e308 THEN sign({0}) * float8 'Infinity'
    WHEN abs({0}) < 5e-324 THEN 0 ELSE CAST({0} AS float8) END"""


class NoId(Exception):
    """Its text says why one person's ids could be read as two, or two people's as one."""


@dataclass(frozen=True)
class Column:
    name: str
    written: str  # its type, as psql shows it
    base: str  # the built-in type under any domains, `anyenum`, or nothing
    modifier: int  # of that type; for money, its decimal places
    is_domain: bool
    is_collated: bool  # it has a collation other than the database's
    is_bytewise: bool  # under its collation, equal texts have equal bytes
    is_granted: bool
    is_virtual: bool  # it is generated each time that it is read

    @property
    def is_text(self) -> bool:
        return (_PLAIN | _CAST).get(self.base) == "VARCHAR"


def value_of(column: Column, sql: str, pinned: str | None, *, is_id: bool) -> Value:
    """`pinned` is the type that the policy asks for. It is applied here only to a wide numeric."""
    if is_id and not column.is_bytewise:
        raise NoId("has a collation under which different texts are equal")
    if column.base == "numeric":
        number = f"CAST({sql} AS numeric)" if column.is_domain else sql
        if type_ := _decimal(column.modifier):
            return Value(f"nullif({number}, 'NaN')", type_)
        return _wide(number, pinned, is_id)
    if column.base == "money":
        return Value(f"CAST(CAST({sql} AS money) AS numeric)", f"DECIMAL(19,{column.modifier})")
    if type_ := (_PLAIN | _CAST).get(column.base):
        if column.is_domain or column.base in _CAST:
            sql = f"CAST({sql} AS {type_for(type_)})"
        return Value(f'({sql} COLLATE "default")' if column.is_collated else sql, type_)
    if is_id and column.base not in _ONE_SPELLING:
        raise NoId(f"is {column.written}, whose equal values may be written differently")
    # A cast could run a function of the type's owner. `format` only prints.
    printed = f"CASE WHEN num_nulls({sql}) = 0 THEN format('%s', {sql}) END"
    return Value(f'({printed} COLLATE "default")', "VARCHAR")


def _decimal(modifier: int) -> str | None:
    """The scale is 11 bits with a sign. It may be negative, or above the precision."""
    if modifier < 0:
        return None
    precision, scale = (modifier - 4) >> 16, (((modifier - 4) & 0x7FF) ^ 1024) - 1024
    digits = max(precision - min(scale, 0), scale)
    return f"DECIMAL({digits},{max(scale, 0)})" if digits <= _MOST_DIGITS else None


def _wide(number: str, pinned: str | None, is_id: bool) -> Value:
    """A numeric that no DECIMAL holds. An id is never rounded."""
    if pinned and is_exact(pinned):
        values = extent(pinned)
        scale, half = values.scale, Fraction(1, 2 * 10**values.scale)
        low, high = (numeral(end, scale + 1) for end in (values.low - half, values.high + half))
        fits = f"{number} > {low} AND {number} < {high}"
        if is_id or kind(pinned) is Kind.INTEGER:
            fits += f" AND {number} = trunc({number}, {scale})"
        rounded = f"CAST(round({number}, {scale}) AS {type_for(pinned)})"
        return Value(f"CASE WHEN {fits} THEN {rounded} END", pinned)
    if pinned == "VARCHAR" or (is_id and not pinned):
        return Value(f"CAST(trim_scale(nullif({number}, 'NaN')) AS text)", "VARCHAR")
    if is_id:
        raise NoId(f"is a numeric, whose values may become equal as {pinned}")
    return Value(_AS_DOUBLE.format(number), "DOUBLE")
