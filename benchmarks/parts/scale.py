"""Time and peak memory from a Parquet file to the answer, each run in a new process."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from benchmarks.adapters import shared
from benchmarks.data import columns, gifts, tpch
from benchmarks.parts.inputs import EPSILON, Inputs
from benchmarks.parts.people import REVENUE
from benchmarks.running.journal import Record
from benchmarks.running.process import Call, Reply
from benchmarks.running.schedule import Job
from benchmarks.tasks import by_group

SKEW, SPREAD = 5, 250  # the paper's


def jobs(inputs: Inputs) -> list[Job]:
    """Revenue and the mean at the most telling sizes; then their other runs; then the rest."""
    size = inputs.size
    sizes = sorted(size.scale_rows, key=lambda rows: rows != 10_000_000)
    sets = [columns.generated(inputs.folder, rows, SKEW, SPREAD) for rows in sizes]
    truths = {column: columns.truths(column) for column in sets}
    first, *others = (
        [
            _job(name, each.rows, Call("statistic", (each, name, EPSILON, 1)), truths[each][name])
            for each in sets
        ]
        for name in size.scale_statistics
    )
    first.insert(1, _revenue(inputs))
    found = [
        replace(job, facts={**job.facts, "run": run}, tier=tier or int(run > 0 or _small(job)))
        for tier, batch in ((0, first), (2, [job for each in others for job in each]))
        for run in range(size.timed_runs)
        for job in batch
    ]
    return sorted(found, key=lambda job: job.tier)


def _small(job: Job) -> bool:
    return bool(job.facts["rows"] < 1_000_000 and job.facts["rows"] != 1_000)


def _revenue(inputs: Inputs) -> Job:
    data = tpch.generate(inputs.folder, inputs.size.revenue_scale)
    with shared.tables(data) as plain:
        # One row for each person and group is the fastest way to feed any peer.
        gift = gifts.tune(plain, REVENUE, EPSILON, foldings=(True,))
        ((rows,),) = plain.table("lineitem").count("*").fetchall()
        total = sum(by_group(plain.execute(REVENUE.sql()).fetchall()).values())
    return _job("revenue", rows, Call("question", (data, REVENUE, gift, EPSILON)), total)


def _job(query: str, rows: int, call: Call, truth: float) -> Job:
    facts = {"query": query, "rows": rows}
    return Job(facts, call, partial(_score, truth), partial(obstacle, query, rows))


def _score(truth: float, reply: Reply) -> Record:
    """The error shows that what was timed did answer the question."""
    (value,) = reply.values
    return {
        "seconds": reply.seconds,
        "import_seconds": reply.import_seconds,
        "peak_mb": reply.peak / 1e6,
        "error": abs((sum(value.values()) if isinstance(value, dict) else value) / truth - 1),
    }


def obstacle(query: str, rows: int, records: Sequence[Record]) -> Record | None:
    """What went over a limit is not tried again, on as many rows or more."""
    for each in records:
        if each["query"] == query and each["status"] == "over limit" and each["rows"] <= rows:
            return {"status": "skipped", "reason": f"{each['reason']} at {each['rows']:,} rows"}
    return None
