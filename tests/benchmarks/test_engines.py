import math

import pytest

from benchmarks.engines.race import RunError, checked_medians

TRUTH = {"large": 1000.0, "small": 13.0}


def test_contenders_take_turns_after_one_to_warm_up():
    order = []

    def run(name):
        return lambda: order.append(name) or {"large": 995, "small": 15, "empty": -3}

    assert checked_medians({"a": run("a"), "b": run("b")}, TRUTH, 2).keys() == {"a", "b"}
    assert "".join(order) == "ababab"


@pytest.mark.parametrize(
    "wrong",
    [{"large": 1000}, TRUTH | {"large": 980}, TRUTH | {"small": math.nan}, TRUTH | {"other": 50}],
)
def test_a_wrong_answer_in_any_turn_ends_the_run(wrong):
    answers = iter([TRUTH, TRUTH, wrong])
    with pytest.raises(RunError, match="`a` gave"):
        checked_medians({"a": lambda: next(answers)}, TRUTH, 2)
