"""Translated regular expressions. Python's `re` backtracks, and stands in for Spark's."""

import random
import re

import duckdb
import pytest

from dpsql.engines.translation.patterns import regular
from dpsql.engines.translation.values import Unsupported


def translated(pattern, *, whole=False):
    return regular(pattern, r"\Z", whole=whole, backtracks=True)


@pytest.mark.parametrize(
    "pattern",
    [
        "ba+c|a[ab]+$",
        "^a*a*b",
        r"a\w*b",
        "^.*a.*a?.*b",
        "(a|b[ab]*)c",
        "^a*(b|)[ab]*$",
        "^a{0,40}b{0,40}c",
    ],
)
def test_a_pattern_that_could_backtrack_for_long_is_refused(pattern):
    with pytest.raises(Unsupported):
        translated(pattern)


@pytest.mark.parametrize(
    ("pattern", "text"),
    [
        (r"\w+@\w+\.com", "ann@example.com"),
        (r"^[\w.]+@[\w.-]+\.[a-z]{2,}$", "a.b@mail.example.org"),
        (".*a.*b.*", "cacbc"),
        ("a.+b", "acb"),
        (r"\d+(\.\d+)?", "12.5"),
    ],
)
@pytest.mark.parametrize("whole", [False, True])
def test_ordinary_patterns_are_kept(pattern, text, whole):
    assert re.search(translated(pattern, whole=whole), text)


@pytest.mark.parametrize("pattern", ["(^|$|a)" * 16, "[^a]?[^b]?" * 40, ".{0,200}abcdefghijklmnop"])
def test_a_pattern_that_postgresql_is_slow_to_compile_is_refused(pattern):
    with pytest.raises(Unsupported, match="optional parts or anchors"):
        regular(pattern, "$", whole=False, backtracks=False)


def test_a_translation_matches_the_texts_that_re2_matches():
    rng, compared = random.Random(1), 0
    texts = ["".join(rng.choices("aab\né", k=rng.randrange(7))) for _ in range(60)]
    parts = [
        "a",
        "b",
        "é",
        ".",
        ".*",
        ".*",
        ".+",
        "a*",
        "[^a]+",
        r"\s?",
        "b{2,}",
        "(a|b+)",
        "(ab)?",
    ]
    with duckdb.connect() as db:
        db.execute("CREATE TABLE t AS SELECT unnest(?) AS s", [texts])
        for _ in range(300):
            pattern = "".join(rng.choices([*parts, "^", "$", "|"], k=rng.randint(1, 5)))
            whole = rng.random() < 0.4
            try:
                ours = re.compile(translated(pattern, whole=whole))
            except Unsupported:
                continue
            call = f"regexp_{'full_match' if whole else 'matches'}(s, '{pattern}')"
            wanted = db.execute(f"SELECT s, {call} FROM t").fetchall()
            assert [(s, bool(ours.search(s))) for s, _ in wanted] == wanted, call
            compared += 1
    assert compared > 150
