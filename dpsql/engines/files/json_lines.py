"""Read JSON Lines. Each line is parsed by itself."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import islice

from dpsql.engines.files.csv import EMAIL, HEAD, Rows
from dpsql.engines.files.dialect import Dialect
from dpsql.engines.files.text import File, Line
from dpsql.engines.files.values import POINT, quoted
from dpsql.policy.csv import CsvFormat
from dpsql.sql.types import fold

JSON = (".jsonl", ".ndjson", ".json", ".jsonl.gz", ".ndjson.gz", ".json.gz")
MAX_KEYS = 1000
# A number is kept as it is written, after a mark that tells it from a string.
_parse = json.JSONDecoder(parse_float=POINT.__add__, parse_int=POINT.__add__)


def read_json_lines(files: Sequence[File]) -> Iterator[Rows]:
    """The columns are the policy's `names`, or else the keys of all lines of all files."""
    names = files[0].table.csv.names or _keys(files)
    for file in files:
        found = CsvFormat(encoding=file.encoding(), names=names)
        file.pinned = None not in (file.table.csv.names, file.table.csv.encoding)
        lines = _lines(file, [fold(name.strip()) for name in names])
        yield Rows(file, lines, Dialect(), names, found)


def _keys(files: Sequence[File]) -> tuple[str, ...]:
    names: dict[str, str] = {}
    for file in files:
        head = [row is not None for _, row in islice(_objects(file), HEAD)]
        if 2 * sum(head) < len(head):  # some lines of one JSON array would pass
            fix = "Write one JSON object on each line, as `jq -c '.[]'` does for an array."
            raise file.table.place.at("source").error(f"{file.path} is not JSON Lines", fix)
        for name in (key.strip() for _, row in _objects(file) for key in row or ()):
            if name not in names and name and name.isprintable() and not EMAIL.fullmatch(name):
                names.setdefault(fold(name), name)
            if len(names) > MAX_KEYS:
                fix = 'List those that are columns, as in csv = { names = ["id", "age"] }.'
                raise file.table.place.error(f"{file.path} has over {MAX_KEYS:,} keys", fix)
    return tuple(names.values())


def _objects(file: File) -> Iterator[tuple[int, dict[str, object] | None]]:
    for number, text in (line for line in file.lines(file.encoding()) if line[1].strip()):
        try:
            row = _parse.decode(text)
        except (ValueError, RecursionError):
            row = None
        yield number, row if isinstance(row, dict) else None


def _lines(file: File, keys: Sequence[str]) -> Iterator[Line]:
    for number, row in _objects(file):
        if row is None:
            file.note(number, "is not a JSON object, and is left out")
            continue
        cells = {fold(key.strip()): value for key, value in row.items()}
        if len(cells) < len(row):
            file.note(number, "has a key in two spellings, of which the last is read")
        yield number, ",".join(quoted(_text(cells.pop(key, None))) for key in keys)
        if cells:
            file.note(number, "has a key that is no column's name, which is left out")


def _text(value: object) -> str:
    if isinstance(value, str) and value.startswith(POINT):
        return value[1:].replace(".", POINT).replace("\r", "")
    if value is None or isinstance(value, str):
        return re.sub(r"\r\n?", "\n", (value or "").strip())
    written = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return re.sub(rf'"{POINT}([-+.\deE]+)"', r"\1", written)
