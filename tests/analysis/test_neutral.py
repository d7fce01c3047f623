"""The analyzer and the privacy arithmetic are the same on every engine, so they name none."""

import re
from pathlib import Path

import pytest

import dpsql

ENGINE = re.compile("duck ?db|postgres|spark", re.IGNORECASE)


@pytest.mark.parametrize("package", ["analysis", "privacy"])
def test_no_engine_is_named(package):
    files = list((Path(dpsql.__file__).parent / package).rglob("*.py"))
    assert files
    named = [
        f"{file}:{number}"
        for file in files
        for number, line in enumerate([file.name, *file.read_text("utf-8").splitlines()])
        if ENGINE.search(line)
    ]
    assert named == []
