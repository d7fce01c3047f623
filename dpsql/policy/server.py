"""The [server] section: what `dpsql serve` allows its analysts."""

from dataclasses import dataclass, fields
from functools import partial

from dpsql.policy.section import Section
from dpsql.privacy.accounting import valid_epsilon

_MOST_QUERIES, _MOST_REQUESTS, _LONGEST_STEP = 1000, 1_000_000, 60


@dataclass(frozen=True)
class Serving:
    requests_per_second: int = 50  # for each analyst
    queries_per_analyst: int = 8  # at once
    queries: int = 32  # at once, for all
    min_epsilon: float = 0.0  # of a paid query, so that a budget also limits their number
    time_step: float = 0.0  # seconds, to a multiple of which a query's time is rounded up


def read_serving(section: Section, time_limit: float) -> Serving:
    section.only([field.name for field in fields(Serving)])

    def count(key: str, default: int, most: int = _MOST_QUERIES) -> int:
        return section.checked(key, partial(_count, most=most), default)

    queries = count("queries", Serving.queries)
    # A query can wait for a step before it ends, and must have time left after that.
    step = partial(_seconds, most=min(_LONGEST_STEP, time_limit / 2))
    return Serving(
        count("requests_per_second", Serving.requests_per_second, _MOST_REQUESTS),
        count("queries_per_analyst", min(Serving.queries_per_analyst, max(1, queries // 2))),
        queries,
        section.checked("min_epsilon", valid_epsilon, 0.0),
        section.checked("time_step", step, 0.0),
    )


def _count(value: object, most: int) -> int:
    if type(value) is not int or not 1 <= value <= most:
        raise ValueError(f"cannot be {value!r}. Write a whole number from 1 to {most:,}")
    return value


def _seconds(value: object, most: float) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= most:
        raise ValueError(
            f"cannot be {value!r}. Write a number of seconds, such as 0.5, that is at most "
            f"{_LONGEST_STEP} and at most half of engine.time_limit"
        )
    return float(value)
