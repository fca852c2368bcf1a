import math

import numpy as np
import pytest

from aadkit.core.attention import Attention, window_times
from aadkit.evaluation.measures import metrics

IN_TRUE_TIME = {"accuracy_at_decision", "delay_from_switch"}


def scores(attended, decoded, hop=1.0):
    attended, decoded = (np.array([int(c) - 1 for c in text]) for text in (attended, decoded))
    time = 1 + hop * np.arange(len(attended))
    values = np.vstack([np.eye(3), [0.5, 0.5, 0]])[decoded]  # a 0 is a tie of the first two
    found = metrics.rates([metrics.tally(time, values, attended, hop)])
    return {name: found[name] for name in found.keys() - IN_TRUE_TIME}


def test_a_worked_case():
    # One false excursion, a switch followed after 2 s, and one missed with 4 s available.
    found = scores("11111222222222221111", "12111112222222222222")
    assert found == pytest.approx(
        {
            "accuracy": 13 / 20,
            "steady_accuracy": 13 / 14,
            "switch_delay": 3,
            "detected_switch_delay": 2,
            "missed_switches": 0.5,
            "false_switches_per_minute": 2 * 3,
            "switch_f1": 2 / (2 + 3),
            "detection_latency": 2,
        }
    )


def test_a_decoder_that_never_switches_games_steady_accuracy_alone():
    found = scores("1111122222", "1111111111")
    assert (found["steady_accuracy"], found["accuracy"], found["missed_switches"]) == (1, 0.5, 1)


@pytest.mark.parametrize(("hop", "f1"), [(1.0, 0), (0.5, 1)])
def test_a_switch_matches_only_within_five_seconds(hop, f1):
    assert scores("1122222222", "1111111122", hop)["switch_f1"] == f1


def test_a_switch_to_the_wrong_talker_is_false():
    found = scores("112222", "113333")
    assert (found["switch_f1"], found["false_switches_per_minute"]) == (0, 10)


def test_a_tie_is_half_right_and_no_decision():
    found = scores("11112222", "10010022")
    assert found == pytest.approx(scores("22221111", "20020011"))
    assert (found["accuracy"], found["steady_accuracy"]) == (6 / 8, 5 / 6)
    assert (found["switch_delay"], found["false_switches_per_minute"]) == (2, 0)


@pytest.mark.parametrize("window", [1, 4, 10])
def test_a_decoder_that_always_gets_its_window_is_half_a_window_late(window):
    attention, time = Attention.of([(0, 0), (20.25, 1), (40.25, 0)]), window_times(60, window, 0.5)
    labels = attention.dominant(time, window)
    counts = [(metrics.tally, labels), (metrics.tally_in_time, attention)]
    found = metrics.rates(count(time, np.eye(2)[labels], truth, 0.5) for count, truth in counts)
    assert (found["accuracy"], found["switch_delay"]) == (1, 0)
    assert found["delay_from_switch"] == pytest.approx(window / 2 + 0.25)
    assert found["accuracy_at_decision"] == pytest.approx(1 - 2 * window / len(time))


def test_a_missed_switch_counts_from_its_true_time_to_the_next():
    attention, time = Attention.of([(0, 0), (2.5, 1), (6, 0)]), window_times(8, 1, 1)
    found = metrics.rates([metrics.tally_in_time(time, np.eye(2)[[0] * 8], attention, 1)])
    assert found["delay_from_switch"] == (3.5 + 0) / 2


def test_unknown_windows_count_for_nothing():
    found = scores("1100011", "1121111")
    assert (found["accuracy"], found["false_switches_per_minute"]) == (1, 0)
    assert math.isnan(found["switch_delay"])


def test_a_window_takes_its_dominant_label():
    attention = Attention.of([(0.6, 0), (2.4, 1), (3.5, 0), (4.2, None)])
    assert attention.dominant(window_times(5, 1, 1), 1).tolist() == [-1, 0, 1, 0, -1]


def test_the_grid_holds_whole_windows_only():
    np.testing.assert_allclose(window_times(1.6, 1, 0.2), [1, 1.2, 1.4, 1.6])
    assert len(window_times(0.9, 1, 1)) == 0


def test_calibration_of_a_worked_case():
    chances = np.array([[0.85, 0.15]] * 4 + [[0.45, 0.55]] * 2)
    found = metrics.calibration(chances, np.array([0, 0, 0, 1, 1, -1]))
    assert found["calibration_error"] == pytest.approx((4 * 0.1 + 0.45) / 5)
    assert found["log_loss"] == pytest.approx(-np.log([0.85, 0.85, 0.85, 0.15, 0.55]).mean())


def test_mesd_equals_the_published_values():
    first = [1, 5, 10, 20, 30, 60], [0.53, 0.61, 0.69, 0.76, 0.84, 0.90]
    assert metrics.mesd(*first) == pytest.approx(49.528608)
    assert metrics.mesd(*first, min_states=10) == pytest.approx(74.884328)
    second = [2, 10, 15, 25, 50], [0.58, 0.72, 0.78, 0.87, 0.96]
    assert metrics.mesd(*second) == pytest.approx(39.667786)


def test_mesd_at_the_extremes():
    assert metrics.mesd([2], [1.0]) == pytest.approx(6)
    assert metrics.mesd([1, 2], [0.5, 0.4]) == math.inf
