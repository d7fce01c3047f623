"""Judge an answer given with next to no noise against plain DuckDB's."""

import math
from dataclasses import dataclass

from differential.model import OFFSET

TOLERANCE = 1e-3  # of a value, or of its output's size if that is larger
LOOSE = 0.05  # the same for what is approximate; no interval excuses more
HALF_WIDTHS = 6  # Laplace noise passes this many of a 95% interval with probability 0.05⁶ ≈ 2e-8


class MismatchError(AssertionError):
    def __init__(self, kind, detail):
        super().__init__(f"{kind}: {detail}")
        self.kind = kind


@dataclass(frozen=True)
class Result:
    names: list
    rows: list
    intervals: list
    notes: list


def check(world, query):
    """Raise unless dpsql agrees with DuckDB, or DuckDB's own answer hangs on a hair."""
    cursor = world.ask(query.sql)
    names = [column[0] for column in cursor.description]
    try:
        compare(
            world.plain, query, Result(names, cursor.fetchall(), cursor.intervals, cursor.notes)
        )
    except MismatchError as error:
        if error.kind in ("names", "type") or not _on_knife_edge(world.plain, query.sql):
            raise


def compare(plain, query, result):
    width = len(query.outputs)
    wanted = plain.execute(query.sql).fetchall()
    if result.names != (names := [column[0] for column in plain.description]):
        raise MismatchError("names", f"{result.names}, not {names}")
    if query.reference:
        wanted = plain.execute(query.reference).fetchall()
    else:
        wanted = [(*row, *[None] * width, False) for row in wanted]
    keys = [n for n, output in enumerate(query.outputs) if output.kind in ("key", "exact")]
    withheld = any("withheld" in note for note in result.notes)
    unmatched, positions = dict(enumerate(result.rows)), []
    for want in wanted:
        position = next(
            (p for p, r in unmatched.items() if all(r[n] == want[n] for n in keys)), None
        )
        if position is not None:
            _compare_row(query, unmatched.pop(position), result.intervals[position], want)
            positions.append(position)
        elif not (withheld and want[-1]):
            raise MismatchError("missing row", want[:width])
    seen = {tuple(want[n] for n in keys) for want in wanted}
    for position, row in unmatched.items():
        cells = zip(query.outputs, row, result.intervals[position], strict=True)
        group = tuple(row[n] for n in keys)
        if not query.may_add or group in seen or not all(_is_empty(*cell) for cell in cells):
            raise MismatchError("extra row", row)
        seen.add(group)
    if query.ordered and positions != sorted(positions):
        raise MismatchError("order", result.rows)


def _compare_row(query, row, intervals, want):
    for n, output in enumerate(query.outputs):
        detail = f"column {n + 1} of {row}, not {want[: len(row)]}"
        if row[n] is not None and want[n] is not None and type(row[n]) is not type(want[n]):
            raise MismatchError("type", detail)
        if not _agrees(output, row[n], intervals[n], want[n], want[len(row) + n]):
            raise MismatchError(f"wrong {output.kind}", detail)


def _agrees(output, got, interval, want, witness):
    if output.kind in ("key", "exact", "count"):
        return got == want
    if output.kind == "fit" and witness is None:
        return True
    if want is None:
        return _is_empty(output, got, interval) and (got is None or output.kind in ("sum", "rough"))
    if got is None:
        return False
    if output.kind == "quantile":
        return _has_rank(output, float(got), [float(x) for x in witness if x is not None])
    slack = float(witness or 0) + _slack(output, float(want), interval)
    return abs(float(got) - float(want)) <= slack


def _slack(output, want, interval):
    scale = max(abs(want), output.size)
    if output.kind == "rough":
        return LOOSE * scale + 1
    noise = HALF_WIDTHS * float(interval[1] - interval[0]) / 2 if interval else 0
    return TOLERANCE * scale + min(noise, LOOSE * scale)


def _is_empty(output, got, interval):
    match output.kind:
        case "key":
            return True
        case "count":
            return got == 0
        case "sum" | "rough":
            return got is None or abs(float(got)) <= _slack(output, 0, interval)
    return got is None


def _has_rank(output, got, values):
    """Between the values a little below and a little above the rank that was asked for."""
    values, near = sorted(values), output.size / 100
    place, slack = output.rank * (len(values) - 1), 1 + LOOSE * len(values)
    beyond = output.size / 10 if len(values) >= 20 else math.inf
    ends = [values[0] - beyond, *values, values[-1] + beyond]
    low = ends[max(0, math.floor(place - slack) + 1)]
    high = ends[min(len(ends) - 1, math.ceil(place + slack) + 1)]
    return low - near <= got <= high + near


def _on_knife_edge(plain, sql):
    """Whether some row lies so near a noisy threshold that the noise decides its side."""
    if (offset := f" + {OFFSET}") not in sql:
        return False
    below, above = (
        sorted(map(repr, map(_rounded, plain.execute(sql.replace(offset, nudged)).fetchall())))
        for nudged in (f"{offset} - 0.005", f"{offset} + 0.005")
    )
    return below != above


def _rounded(row):
    return [round(cell, 6) if isinstance(cell, float) else cell for cell in row]
