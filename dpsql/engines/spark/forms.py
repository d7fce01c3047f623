"""Forms for the primitives on texts, lists and lots, none of which Spark can fail on."""

import re
from collections.abc import Sequence

from dpsql.engines.spark.numbers import within
from dpsql.engines.spark.types import type_for
from dpsql.engines.translation.dialect import Form, Use
from dpsql.engines.translation.values import extent, is_exact

# Spark changes case by the word, and makes two letters of some. DuckDB does so by the letter.
_GREEK = [c for c in map(chr, range(0x1F80, 0x2000)) if len(c.upper()) > len(c.title()) == 1]
_CAPITAL = f"translate(e, 'ß{''.join(_GREEK)}', 'ẞ{''.join(map(str.title, _GREEK))}')"
_UPPER = f"""CASE WHEN length(upper($0)) = length($0) THEN upper($0)
    ELSE array_join(transform(split($0, ''),
        e -> CASE WHEN length(upper(e)) = 1 THEN upper(e) ELSE {_CAPITAL} END), '') END"""

# Floats are added in order, so that a sum depends on their values alone.
_SORTED = "sort_array(filter($0, e -> e IS NOT NULL))"


def let(name: str, value: str, body: str) -> str:
    return f"transform(array({value}), {name} -> {body})[0]"


def struct(fields: Sequence[str]) -> str:
    return "named_struct(" + ", ".join(f"'f{i}', {sql}" for i, sql in enumerate(fields)) + ")"


def uuid(digits: str) -> str:
    """Of 32 hexadecimal digits."""
    return f"regexp_replace(lower({digits}), '(?<=^.{{8}}|^.{{12}}|^.{{16}}|^.{{20}})', '-')"


def _slots(use: Use) -> list[str]:
    return [f"${i}" for i in range(len(use.arguments))]


def _sum(term: str, held: str = "DOUBLE") -> str:
    """Over each `e` of `numbers`."""
    return f"aggregate(numbers, CAST(0 AS {held}), (a, e) -> CAST(a + {term} AS {held}))"


def _total(use: Use) -> str:
    element = use.arguments[0].type.removesuffix("[]")
    exact = is_exact(use.type) and is_exact(element)
    total = _sum("e", f"DECIMAL(38,{extent(element).scale})" if exact else "DOUBLE")
    total = let("numbers", _SORTED, f"CASE WHEN array_size(numbers) > 0 THEN {total} END")
    return within(total, use.type) if exact else total


def _moment(use: Use) -> str:
    """From the least number, so that it is exactly 0 if all are equal."""
    gap = "CAST(e AS DOUBLE) - CAST(get(numbers, 0) AS DOUBLE)"
    power = f"pow({gap} - mean, {use.arguments[1].text})"
    mean, moment = (f"{_sum(term)} / array_size(numbers)" for term in (f"({gap})", power))
    return let("numbers", _SORTED, let("mean", mean, moment))


def _commonest(use: Use) -> str:
    """The state is the last value and the length of its run, and those of the longest run."""
    nothing = f"CAST(NULL AS {type_for(use.type)})"
    run = "CASE WHEN e = a.f0 THEN a.f1 + 1 ELSE 1 END"
    best = [f"CASE WHEN {run} > a.f3 THEN e ELSE a.f2 END", f"greatest({run}, a.f3)"]
    start, step = struct([nothing, "0"] * 2), struct(["e", run, *best])
    return f"aggregate({_SORTED}, {start}, (a, e) -> {step}).f2"


def _like(use: Use) -> str:
    """Spark's own tries every place for each `%`. The first place that fits is as good as any."""
    parts = [""]
    for token in re.findall(r"\\.|.", use.arguments[1].text or "", re.DOTALL):
        if token == "%":
            parts.append("")
        else:
            parts[-1] += "." if token == "_" else f"\\\\x{{{ord(token[-1]):x}}}"
    if len(parts) <= 2 or parts[2:] == [""]:  # a last `%` never makes it try again
        return "$0 LIKE $1"
    first, *middle, last = parts
    found = "".join(f"(?>.*?{part})" for part in middle)
    return f"$0 RLIKE '(?s)^{first}{found}.*{last}\\\\z'"


FORMS: dict[str, Form] = {
    "lower": "lower(replace(replace($0, 'Σ', 'σ'), 'İ', 'i'))",  # noqa: RUF001
    "upper": _UPPER,
    "strpos": "instr($0, $1)",
    "is_like": _like,
    "matches": "$0 RLIKE $1",
    "text_to_uuid": uuid("$0"),
    "uuid_text": "$0",
    "size": "array_size(filter($0, e -> e IS NOT NULL))",
    "ranked": f"get({_SORTED}, CAST(least(greatest($1, 0), {2**31 - 1}) - 1 AS INTEGER))",
    "total": _total,
    "moment": _moment,
    "distances": let(
        "pair", struct(["$0", "$1"]), "transform(pair.f0, e -> abs(CAST(e AS DOUBLE) - pair.f1))"
    ),
    "commonest": _commonest,
    "hash": lambda use: f"xxhash64({', '.join(['0', *_slots(use)])}) & {2**63 - 1}",
    "digest": "conv(substr(sha2($0, 256), 1, 15), 16, 10)",
    "serial": "monotonically_increasing_id()",  # the partition's number, and the row's within it
}
