import datetime as dt
import json
import uuid
from decimal import Decimal

import pytest

from dpsql.tagged import tagged, untagged

MOMENT = dt.datetime(2025, 1, 31, 1, 2, 3, 4, dt.timezone(dt.timedelta(hours=2)))


@pytest.mark.parametrize(
    "value",
    [
        *(None, True, "é", 1, 1.0, -0.0, -(2**53) - 1, float("nan"), float("-inf")),
        *(Decimal("1.50"), Decimal("0E-10"), b"\0\xff", uuid.UUID(int=7)),
        *(MOMENT, MOMENT.date(), MOMENT.timetz(), dt.timedelta(-1, 2, 3), dt.date.max),
        [(1, [b""]), {"date": "not one"}, {MOMENT.date(): {}}],
    ],
    ids=repr,
)
def test_a_value_comes_back_as_it_was(value):
    assert repr(untagged(json.loads(json.dumps(tagged(value), allow_nan=False)))) == repr(value)


@pytest.mark.parametrize(
    "value", [{}, {"date": 1}, {"decimal": "x"}, {"set": []}, {"int": "1", "float": "1"}], ids=repr
)
def test_what_was_not_tagged_is_refused(value):
    with pytest.raises(ValueError, match="no tagged value"):
        untagged(value)
