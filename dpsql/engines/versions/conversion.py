"""Convert a source of text cells into Parquet once, for all the processes that share a store."""

import os
import pickle
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from dpsql.engines.embedded import Connection
from dpsql.engines.files.convert import Converted, convert
from dpsql.engines.versions.fixing import Changing, token_of
from dpsql.engines.versions.store import Entry, Store
from dpsql.policy.model import Table

_FOUND = "converted.pickle"


def converted(
    cursor: Connection,
    table: Table,
    files: Sequence[str],
    token: str,
    types: Mapping[str, str],
    store: Store,
) -> tuple[Converted, Entry]:
    """Raises Changing if a file was written to meanwhile, unless that only added to its end."""

    def fill(folder: Path) -> None:
        sizes = [os.path.getsize(file) for file in files]
        before = list(map(_checksum, files, sizes))
        found = convert(cursor, table, files, str(folder), types)
        if token_of(files) != token and list(map(_checksum, files, sizes)) != before:
            raise Changing
        (folder / _FOUND).write_bytes(pickle.dumps(found))

    entry = store.entry(table.source, token, f"converted {table} {sorted(types.items())}", fill)
    found: Converted = pickle.loads((entry.folder / _FOUND).read_bytes())
    return replace(found, path=str(entry.folder / os.path.basename(found.path))), entry


def _checksum(file: str, size: int) -> int:
    """Of the file's first bytes."""
    checksum = 0
    with open(file, "rb") as stream:
        while chunk := stream.read(min(size - stream.tell(), 2**20)):
            checksum = zlib.crc32(chunk, checksum)
    return checksum
