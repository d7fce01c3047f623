"""The [server] section: what `dpsql serve` allows its analysts."""

from dataclasses import dataclass, fields
from functools import partial

from dpsql.policy.section import Section
from dpsql.policy.sizes import valid_bytes
from dpsql.privacy.accounting import valid_epsilon

_MOST_QUERIES, _MOST_REQUESTS, _LONGEST_STEP = 1000, 1_000_000, 60


@dataclass(frozen=True)
class Serving:
    requests_per_second: int = 50  # for each analyst
    queries_per_analyst: int = 8  # at once
    queries: int = 32  # at once, for all
    min_epsilon: float | None = None  # of a paid query; by default a share of the analyst's budget
    time_step: float = 0.0  # seconds, to a multiple of which a query's time is rounded up
    trust_analysts_with_timing: bool = False  # no answer waits for a time set by public facts
    memory_limit: int | None = None  # bytes, for all queries; by default a share of the machine
    answer_limit: int = 20 * 10**6  # bytes of JSON
    time_limit: float = 300.0  # the one under [engine], for which a server has this default


def read_serving(section: Section, time_limit: float | None) -> Serving:
    section.only([field.name for field in fields(Serving) if field.name != "time_limit"])
    time_limit = time_limit or Serving.time_limit

    def count(key: str, default: int, most: int = _MOST_QUERIES) -> int:
        return section.checked(key, partial(_count, most=most), default)

    queries = count("queries", Serving.queries)
    # A query can wait for a step before it ends, and must have time left after that.
    step = partial(_seconds, most=min(_LONGEST_STEP, time_limit / 2))
    return Serving(
        count("requests_per_second", Serving.requests_per_second, _MOST_REQUESTS),
        count("queries_per_analyst", min(Serving.queries_per_analyst, max(1, queries // 2))),
        queries,
        section.checked("min_epsilon", valid_epsilon, None),
        section.checked("time_step", step, 0.0),
        bool(section.get("trust_analysts_with_timing", bool)),
        section.checked("memory_limit", partial(valid_bytes, least="512MB"), None),
        section.checked("answer_limit", partial(valid_bytes, least="1MB"), Serving.answer_limit),
        time_limit,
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
