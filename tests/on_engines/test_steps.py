"""No row makes a step fail on an engine, and each step gives what it gives on DuckDB.

In `steps.sql`, {a|b} stands for each of its choices. A line may end in `# not on ENGINE, ...`,
where it must be refused, or in `# roughly`, if extreme values may give any result but an error.
"""

import itertools
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from on_engines.extremes import SIDE, agree, results, worlds
from support import titled

import dpsql

BATCH = 30
RESTS = {"each row": "n FROM t", "each person": "min(n) AS n FROM t GROUP BY id"}
RESTS |= {"a window": "n FROM t WINDOW w AS (PARTITION BY id), o AS (PARTITION BY id ORDER BY n)"}
INEXACT = re.compile(r"\b(x|real|day|stamp|zoned|numeral|written)2?\b")


@pytest.fixture(scope="session")
def both(server, tmp_path_factory):
    with worlds(tmp_path_factory.mktemp("extremes"), server) as found:
        yield found


def expanded(line):
    parts = re.split(r"\{([^{}]*\|[^{}]*)\}", line)
    choices = (part.split("|") if i % 2 else [part] for i, part in enumerate(parts))
    return ["".join(each) for each in itertools.product(*choices)]


@pytest.mark.parametrize(("title", "lines"), titled(Path(__file__).with_name("steps.sql")))
def test_steps_agree_with_duckdb_or_are_refused(server, both, title, lines):
    rest, steps, faults = RESTS[title.partition(":")[0]], [], []
    for line in lines.splitlines():
        written, _, remark = line.partition("  # ")
        if server.name not in remark:
            steps += [(step, remark == "roughly") for step in expanded(written)]
            continue
        for step in expanded(written):
            with pytest.raises(dpsql.RefusedError, match=server.name):
                results(both[0], [step], rest)
    for start in range(0, len(steps), BATCH):
        faults += differences(both, steps[start : start + BATCH], rest)
    assert not faults, "\n".join(faults)


def differences(both, steps, rest):
    try:
        (types, got), (_, wanted) = (results(world, [s for s, _ in steps], rest) for world in both)
    except Exception as error:
        if len(steps) == 1:
            return [f"{steps[0][0]}: {type(error).__name__}: {str(error)[:200]}"]
        halves = steps[: len(steps) // 2], steps[len(steps) // 2 :]
        return [f for half in halves for f in differences(both, half, rest)] or [repr(error)]
    assert got.keys() == wanted.keys() != set()
    found = []
    for i, ((step, rough), type_) in enumerate(zip(steps, types, strict=True)):
        inexact = bool(INEXACT.search(step))
        wrong = [
            f"row {n}: {got[n][i]!r:.60}, not {wanted[n][i]!r:.60}"
            for n in sorted(wanted)
            if not (rough and n >= SIDE**2)
            and not agree(got[n][i], wanted[n][i], type_, lenient=inexact and n >= SIDE**2)
        ]
        found += [f"{step}: {len(wrong)} differ; {'; '.join(wrong[:2])}"] if wrong else []
    return found


def test_moments_agree_in_a_zone_whose_clocks_change(server):
    """A process reads its zone once, so these run in another."""
    chosen = f"{server.label} and agree_with_duckdb and (moments or time)"
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        __file__,
        "-k",
        chosen,
    ]
    done = subprocess.run(
        command, env=os.environ | {"TZ": "Europe/Berlin"}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout
