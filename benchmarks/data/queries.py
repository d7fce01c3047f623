"""The queries of the coverage part."""

import re
from pathlib import Path

from benchmarks.errors import InputError, first_line


def everyday() -> dict[str, str]:
    return titled(Path(__file__).with_name("everyday.sql"))


def titled(file: Path) -> dict[str, str]:
    """The queries of a file in which a line `-- title: ...` stands above each."""
    text = file.read_text(encoding="utf-8")
    _, *pieces = re.split(r"^-- title: (.*)\n", text, flags=re.MULTILINE)
    return dict(zip(pieces[::2], map(_bare, pieces[1::2]), strict=True))


def folder(path: Path) -> dict[str, str]:
    """One query from each .sql file."""
    if not (files := sorted(path.glob("*.sql"))):
        raise InputError(f"there is no .sql file in {path}")
    try:
        return {file.stem: _bare(file.read_text(encoding="utf-8-sig")) for file in files}
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read a query in {path}: {first_line(error)}") from error


def _bare(text: str) -> str:
    return text.strip().removesuffix(";")
