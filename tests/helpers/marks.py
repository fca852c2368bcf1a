"""Marks for some cases of a test."""

import pytest


def slow_but(quick, cases):
    """The cases for ``parametrize``, of which ``make quick`` runs only the ``quick`` ones."""
    assert set(quick) <= set(cases)
    values = {case: case if isinstance(case, tuple) else (case,) for case in cases}
    return [
        pytest.param(*own, marks=() if case in quick else pytest.mark.slow)
        for case, own in values.items()
    ]
