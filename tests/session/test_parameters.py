import datetime as dt

import numpy as np
import pandas as pd
import pytest

import dpsql

SECOND = dt.timedelta(seconds=1)


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        (np.timedelta64(10**9, "ns"), SECOND),
        (np.timedelta64(10**9 + 999, "ns"), SECOND),
        (np.timedelta64(-(10**12), "ps"), -SECOND),
        (np.timedelta64(3, "2W"), dt.timedelta(weeks=6)),
        (np.array(1000, "timedelta64[ms]"), SECOND),
        (pd.Timedelta(10**9 + 1), SECOND),
        (pd.Timedelta(-1, "s"), -SECOND),
        (
            np.datetime64("1969-12-31T23:59:59.999999999"),
            dt.datetime(1969, 12, 31, 23, 59, 59, 999999),
        ),
        (np.datetime64("2020"), dt.datetime(2020, 1, 1)),
        (np.datetime64("1960-11"), dt.datetime(1960, 11, 1)),
        (np.datetime64("2020-02-29"), dt.datetime(2020, 2, 29)),
        (
            pd.Timestamp("2020-01-01 01:00:00.000000999+01:00"),
            dt.datetime(2020, 1, 1, tzinfo=dt.UTC),
        ),
        *((missing, None) for missing in (pd.NaT, pd.NA)),
        *((missing("NaT", "ns"), None) for missing in (np.datetime64, np.timedelta64)),
    ],
    ids=repr,
)
def test_a_time_of_numpy_or_pandas_binds_as_what_it_means(club, given, meant):
    assert club.rows("SELECT ?", [given]) == [(meant,)]


@pytest.mark.parametrize(
    ("given", "why"),
    [
        (np.timedelta64(1, "M"), "no fixed length"),
        (np.timedelta64(1, "Y"), "no fixed length"),
        (np.timedelta64(2**62, "D"), "out of range"),
        (np.datetime64("10000-01-01"), "out of range"),
        (np.datetime64(2**62, "Y"), "out of range"),
        (pd.Timestamp(np.datetime64("20000-01-01", "s")), "out of range"),
        (np.dtype(int), "cannot be bound"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_one_that_python_cannot_hold_is_refused_and_is_no_integer(club, given, why):
    with pytest.raises(dpsql.RefusedError, match=f"parameter 2 .*{why}"):
        club.ask("SELECT ?, ?", [1, given])
