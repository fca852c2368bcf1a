"""The one rule that gives a listener's accuracy, interval, grade and advice."""

import math

import numpy as np
import pytest

from aadkit.listening import statement
from aadkit.listening.notes import Assessment
from aadkit.listening.statement import Response, advice, state_of


def sitting(d_prime, rng, block=40):
    """Each assessment with its advice, for a listener whose blocks measure d′ with honest noise."""
    before, measured = Assessment(), d_prime + rng.normal(0, 2 / math.sqrt(block), 16)
    for n in range(2, len(measured) + 1):
        response = Response(measured[:n].mean(), 2 / math.sqrt(n * block))
        before = Assessment(**state_of(response, (n * block, 60), n, False, before))
        yield before, advice(before, n * block)[0]


@pytest.fixture(autouse=True)
def _few_tests(monkeypatch):
    monkeypatch.setattr(statement, "_DRAWS", 60)


@pytest.mark.parametrize("d_prime", [0, 0.3, 0.6, 1.5])
def test_nothing_contradicts_and_the_advice_ends_for_good(d_prime):
    for seed in range(4):
        said = list(sitting(d_prime, np.random.default_rng(seed)))
        for found, given in said:
            assert found.low <= found.accuracy <= found.high
            assert (found.grade == "usable") == (found.low > 0.5)
            assert given != ("stop" if found.grade == "at chance" else "check the cap")
        goes_on = [given == "go on" for _, given in said]
        assert goes_on == sorted(goes_on, reverse=True) and not any(goes_on[10:])


@pytest.mark.slow
def test_a_response_is_seldom_found_where_there_is_none_however_often_one_looks():
    rng = np.random.default_rng(0)
    grades = [{found.grade for found, _ in sitting(0, rng)} for _ in range(200)]
    assert sum(own != {"at chance"} for own in grades) <= 10
    assert not any("usable" in own for own in grades)


def test_it_is_seconds_that_count_and_not_blocks():
    strong = Response(2.0, 0.2)
    assert not state_of(strong, (60, 120), 12, False, Assessment())["ended"]
    assert state_of(strong, (120, 120), 2, False, Assessment())["ended"]
