"""A table's rows as a frame with its public columns, and the sources that only Spark can see."""

import glob
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import PurePosixPath

from dpsql.engines.spark import columns
from dpsql.engines.spark.calls import Frame, Session
from dpsql.engines.spark.columns import Column
from dpsql.engines.spark.dialect import quoted
from dpsql.engines.spark.types import type_for
from dpsql.engines.translation.values import Unsupported, Value
from dpsql.engines.versions.lakehouse import STREAM_LOG, refuse_ducklake, refuse_lakehouse
from dpsql.policy.model import Policy, Table
from dpsql.sql.types import NULL_TYPE, fold

_READ_AS = {"TIMESTAMP_NS": "TIMESTAMP", "JSON": "VARCHAR", NULL_TYPE: "INTEGER"}
_READ_AS |= {"TIME_NS": "TIME"}


@dataclass(frozen=True)
class Found:
    """A source as it now is."""

    frame: Frame
    types: Mapping[str, str]
    version: object = None  # None if only its rows can tell
    is_small: bool = False
    identity: str | None = None  # of its very rows, if that is known without reading any
    stored: Frame = None  # of a source that only Spark can see, before it is shaped
    is_intact: Callable[[], bool] = lambda: True  # whether its files are as they were found


@dataclass(frozen=True)
class Shaping:
    table: Table
    policy: Policy
    pinned: Callable[[str, Value], Value]  # a column in the type that the policy gives it, if any
    cast: Callable[[Value, str], Value]

    def shaped(
        self,
        parts: Sequence[tuple[Frame, Sequence[Column]]],
        types: Mapping[str, str] | None = None,
    ) -> tuple[Frame, dict[str, str]]:
        """The parts as one frame, and its types. `types` are those that several parts share."""
        first = {each.name: each.value.type if each.value else "" for each in parts[0][1]}
        values: dict[str, list[Value]] = {}
        for name, type_ in (types or first).items():
            stored = [_named(name, own, types or first) for _, own in parts]
            if found := self._values(name, _READ_AS.get(type_, type_) if types else None, stored):
                values[name] = found
        if not values:
            problem = "has no column of a type that dpsql reads on Spark"
            raise self.table.place.at("source").error(problem, "Name a view that flattens it.")
        frames = (
            frame.selectExpr(*(f"{each[i].sql} AS {quoted(name)}" for name, each in values.items()))
            for i, (frame, _) in enumerate(parts)
        )
        return reduce(lambda a, b: a.union(b), frames), {n: v[0].type for n, v in values.items()}

    def _values(self, name: str, type_: str | None, stored: Sequence[Column | None]) -> list[Value]:
        """The column in each part, or nothing if it is left out."""
        place, present = self.table.place.at("columns", name), [c for c in stored if c]
        is_id = fold(name) in self.policy.ids(self.table)
        if is_id and (why := max((each.unfit_as_id for each in present), default="")):
            fix = "Name a view that gives each id one spelling, as a number or as plain text."
            raise self.table.place.at("source").error(f"the id `{name}` {why}", fix)
        is_plain = bool(present) and all(each.value for each in present)
        if is_plain:
            values = [self.pinned(name, c.value) if c and c.value else None for c in stored]
            type_ = type_ or next(value.type for value in values if value)
            with suppress(Unsupported):
                nothing = Value(f"CAST(NULL AS {type_for(type_)})", type_)
                return [self.cast(value, type_) if value else nothing for value in values]
        if self.table.declared(name).hidden and not is_id:
            return [Value("CAST(NULL AS STRING)", "VARCHAR") for _ in stored]
        if is_plain:
            fix = "Give it the same type in all files, or write hidden = true."
            raise place.error(f"cannot safely be read as {type_} on Spark", fix)
        if is_id or fold(name) in self.table.columns:
            fix = "Name a view that converts it, or write hidden = true."
            raise place.error("is of a type that dpsql does not read on Spark", fix)
        return []


class Native:
    """A table or view of the catalog, or Parquet at a URI."""

    def __init__(self, shaping: Shaping) -> None:
        table = shaping.table
        self._source, self._shaping = table.source, shaping
        self.is_named = not is_uri(table.source)
        if self.is_named:
            return
        if "{" in table.source:
            problem = "has a glob with braces, which could match a file twice"
            raise table.place.at("source").error(
                problem, "Write it with * and ?, or name a folder."
            )
        if re.search(r"\.(csv|tsv|txt|json|jsonl|ndjson)(\.gz)?$", table.source.lower()):
            fix = "Convert it to Parquet, or name a table of Spark's catalog that reads it."
            raise table.place.at("source").error("is a URI of text, and not of Parquet", fix)

    def find(self, spark: Session) -> Found:
        if self.is_named:
            frame = spark.table(self._source)
        else:
            # Each time, as a folder can become a Delta table and keep the very same files.
            table = self._shaping.table
            refuse_lakehouse(table, _upwards(self._source), partial(self._has_unread, spark))
            # Without this option, the columns would be those of whichever file came first.
            frame = spark.read.option("mergeSchema", "true").parquet(self._source)
            refuse_ducklake(table, frame.inputFiles())
        shaped = self._shaping.shaped([(frame, [*map(columns.of_field, frame.schema)])])
        return Found(*shaped, stored=frame)

    def _has_unread(self, spark: Session, folder: str, mark: str) -> bool:
        """Spark follows the log of a streaming sink, but only if that folder itself is named."""
        is_named = folder == self._source.rstrip("/") and not glob.has_magic(folder)
        return not (is_named and mark == STREAM_LOG) and _has(spark, folder, mark)


def _upwards(uri: str) -> Iterator[str]:
    """The URI, which may be a glob, and each folder above it."""
    root = re.match(r"[^:]+:(//[^/]*)?", uri)
    assert root is not None
    path = PurePosixPath(uri[root.end() :])
    return (root[0] + str(each).rstrip("/") for each in (path, *path.parents))


def _has(spark: Session, folder: str, pattern: str) -> bool:
    with suppress(Exception):  # it is not there, or Spark may not look
        return bool(spark.read.format("binaryFile").load(f"{folder}/{pattern}").columns)
    return False


def is_uri(source: str) -> bool:
    return bool(re.match(r"[A-Za-z][A-Za-z0-9+.-]+:/", source))


def _named(name: str, own: Sequence[Column], others: Mapping[str, str]) -> Column | None:
    """Files may differ in the case of a name, and in the spaces round it."""
    taken = set(map(fold, others))
    spaced = (c for c in own if fold(c.name) not in taken)
    near = (c for c in spaced if fold(c.name.strip()) == fold(name.strip()))
    return next((c for c in own if fold(c.name) == fold(name)), next(near, None))
