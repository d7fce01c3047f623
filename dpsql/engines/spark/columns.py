"""Read each stored column as a value of one of DuckDB's types, in a way that cannot fail."""

import json
import re
from dataclasses import dataclass
from typing import Any

from dpsql.engines.spark.dialect import Spark, quoted
from dpsql.engines.spark.forms import uuid
from dpsql.engines.spark.types import ENDLESS_MICROS, type_for
from dpsql.engines.translation.values import ZONED, Value

_SPARKS = {
    **{name: name.upper() for name in ("boolean", "tinyint", "smallint", "bigint", "date")},
    **{"int": "INTEGER", "float": "FLOAT", "double": "DOUBLE", "binary": "BLOB"},
}
_PHYSICAL = {
    **{name: name for name in ("BOOLEAN", "FLOAT", "DOUBLE")},
    **{"INT32": "INTEGER", "INT64": "BIGINT", "BYTE_ARRAY": "BLOB", "FIXED_LEN_BYTE_ARRAY": "BLOB"},
}
_WIDTHS = {8: "TINYINT", 16: "SMALLINT", 32: "INTEGER", 64: "BIGINT"}
_AS_MICROS = {
    "milliseconds": "try_multiply(CAST($0 AS BIGINT), 1000)",
    "nanoseconds": "$0 div 1000",
}
_COLLATED = "has a collation under which one id can be written in several ways"
_CUT = "has nanoseconds, which are cut off on Spark"


@dataclass(frozen=True)
class Column:
    name: str  # as it is stored
    read_as: str  # the type that Spark's reader is asked for
    value: Value | None  # None for a list, a struct or another type that has no use here
    unfit_as_id: str = ""  # why it could split a person in two, or make one of two


def of_field(field: Any) -> Column:
    """A column of a schema that Spark has found."""
    stored = field.dataType.simpleString()
    if re.match(r"(string|char|varchar)\b", stored):
        written = field.metadata.get("__CHAR_VARCHAR_TYPE_STRING", stored)
        text = "CAST(CAST($0 AS BINARY) AS STRING)" if "collate" in stored else "$0"
        text = f"rtrim({text})" if written.startswith("char") else text
        is_collated = "collate" in stored and not stored.endswith("UTF8_BINARY")
        return _column(field.name, stored, "VARCHAR", text, _COLLATED * is_collated)
    if stored == "timestamp":
        return _column(field.name, stored, ZONED, "unix_micros($0)")
    if stored == "timestamp_ntz":  # whose cast can overflow
        near = "$0 >= TIMESTAMP_NTZ '0001-01-01' AND $0 < TIMESTAMP_NTZ '+10000-01-01'"
        micros = f"unix_micros(CAST(CASE WHEN {near} THEN $0 END AS TIMESTAMP))"
        return _column(field.name, stored, "TIMESTAMP", micros)
    type_ = stored.upper() if re.fullmatch(r"decimal\(\d+,\d+\)", stored) else _SPARKS.get(stored)
    return _column(field.name, stored, type_) if type_ else Column(field.name, stored, None)


def of_parquet(path: str) -> tuple[Column, ...]:
    """A file's plain columns, by its footer, in the types that DuckDB gives them."""
    import pyarrow.parquet

    footer = pyarrow.parquet.read_metadata(path)
    sparks = (footer.metadata or {}).get(b"org.apache.spark.sql.parquet.row.metadata", "{}")
    fields = json.loads(sparks).get("fields", ())
    collated = {field["name"] for field in fields if "__COLLATIONS" in field.get("metadata", ())}
    leaves = (footer.schema.column(i) for i in range(footer.num_columns))
    return tuple(
        _of_leaf(leaf, is_collated=leaf.name in collated)
        for leaf in leaves
        if leaf.path == leaf.name and not leaf.max_repetition_level
    )


def of_folder(name: str, value: str | None) -> Column:
    """The column of a folder such as year=2025. Spark reads it, unless its value is given."""
    if value is None:
        return _column(name, "STRING", "VARCHAR")
    text = None if value == "__HIVE_DEFAULT_PARTITION__" else value
    return Column(name, "", Value(Spark().constant(text, "VARCHAR"), "VARCHAR"))


def _of_leaf(leaf: Any, *, is_collated: bool) -> Column:
    name, logical = leaf.name, json.loads(leaf.logical_type.to_json())
    match logical["Type"]:
        case "None" if leaf.physical_type == "INT96":
            return _column(name, "TIMESTAMP", "TIMESTAMP", "unix_micros($0)")
        case "None":
            type_ = _PHYSICAL[leaf.physical_type]
        case "Int":
            type_ = "U" * (not logical["isSigned"]) + _WIDTHS[logical["bitWidth"]]
        case "Decimal" if logical["precision"] <= 38:
            type_ = f"DECIMAL({logical['precision']},{logical['scale']})"
        case "Date":
            type_ = "DATE"
        case "String" | "Enum" | "JSON":
            return _column(name, "STRING", "VARCHAR", "$0", _COLLATED * is_collated)
        case "UUID":
            return _column(name, "BINARY", "UUID", uuid("hex($0)"))
        case "Timestamp" | "Time":  # as integers, which Spark's reader cannot overflow on
            return _of_clock(leaf, logical)
        case "Null":
            return Column(name, "", Value("CAST(NULL AS INTEGER)", "INTEGER"))
        case _:
            return Column(name, "", None)
    return _column(name, type_for(type_), type_)


def _of_clock(leaf: Any, logical: dict[str, Any]) -> Column:
    unit, micros = logical["timeUnit"], "$0"
    if unit in _AS_MICROS:
        micros = f"CASE WHEN abs($0) = {ENDLESS_MICROS} THEN $0 ELSE {_AS_MICROS[unit]} END"
    is_zoned = logical["isAdjustedToUTC"] and not logical.get("is_from_converted_type")
    type_ = "TIME" if logical["Type"] == "Time" else ZONED if is_zoned else "TIMESTAMP"
    read_as = _PHYSICAL[leaf.physical_type]
    return _column(leaf.name, read_as, type_, micros, _CUT * (unit == "nanoseconds"))


def _column(name: str, read_as: str, type_: str, form: str = "$0", unfit: str = "") -> Column:
    if type_ == "VARCHAR":  # or two keys could be shown as one text
        form = f"try_validate_utf8({form})"
    if type_ in ("FLOAT", "DOUBLE"):
        # Statistics leave NaN out, and this keeps a filter from reaching them. Otherwise one
        # person's value could decide whether the NaNs of others in its row group are seen.
        form = f"{form} * 1"
    sql = f"CAST({form.replace('$0', quoted(name))} AS {type_for(type_)})"
    return Column(name, read_as, Value(sql, type_), unfit)
