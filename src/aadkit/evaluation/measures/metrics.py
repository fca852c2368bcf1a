"""Metrics from decisions and labels alone. docs/evaluation.md defines them."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from aadkit.core.attention import UNKNOWN, Array, Attention
from aadkit.core.evidence import Evidence
from aadkit.core.ties import hits, leaders

TOLERANCE = 5.0  # seconds within which a predicted switch matches a true one
_BINS = 10


def _changes(labels: Array) -> Array:
    return np.flatnonzero(labels[1:] != labels[:-1]) + 1


def tally(time: Array, values: Array, attended: Array, hop: float) -> dict[str, float]:
    """Count the correct windows, the switches and their delays in one trial.

    Counts of trials add up, and ``rates`` turns them into metrics. A tie counts in equal parts as
    right, and neither detects a switch nor changes the decision.

    Parameters
    ----------
    time : (window,)
        The end of each window in seconds.
    values : (window, talker)
        The probabilities.
    attended : (window,)
        The attended talker's index. Windows where it is −1 are left out.
    hop
        The seconds from one window to the next.
    """
    known, decoded = attended != UNKNOWN, leaders(values)
    # Predicted switches are found before dropping windows: one made while the truth is unknown
    # is neither a hit nor a false alarm.
    decisive, flipped = np.flatnonzero(decoded != UNKNOWN), np.zeros(len(time), bool)
    flipped[decisive[_changes(decoded[decisive])]] = True
    series = (time, decoded == attended, hits(values, attended), attended, flipped)
    time, right, earned, attended, flipped = (a[known] for a in series)
    counts: dict[str, float] = defaultdict(float)
    counts.update(windows=len(time), right=earned.sum(), predicted=flipped.sum())
    counts["minutes"] = len(time) * hop / 60
    starts = _changes(attended)
    for start, stop in zip(starts, [*starts[1:], len(time)], strict=False):
        counts["switches"] += 1
        found = np.flatnonzero(right[start:stop])
        if len(found):
            delay = time[start + found[0]] - time[start]
            counts["detected"] += 1
            counts["detected_delay"] += delay
        else:
            delay = time[stop - 1] - time[start] + hop
        counts["delay"] += delay
        transit = earned[start : start + found[0] if len(found) else stop]
        counts["transit"] += len(transit)
        counts["right_in_transit"] += transit.sum()
        moves = np.flatnonzero((flipped & right)[start:stop])
        if len(moves):
            counts["followed"] += 1
            latency = time[start + moves[0]] - time[start]
            if latency <= TOLERANCE + 1e-9:
                counts["matched"] += 1
                counts["latency"] += latency
    return counts


def tally_in_time(time: Array, values: Array, attention: Attention, hop: float) -> dict[str, float]:
    """Count correct decisions and delays against the true times of the labels.

    A window's own label changes only half a window after a switch, which makes long windows look
    quick in ``tally``. The arguments are as there, with the trial's ``attention`` for its labels.
    """
    attended, end = attention.at(time), time.max(initial=0) + hop
    right = leaders(values) == attended
    counts = {
        "decisions": float(np.count_nonzero(attended != UNKNOWN)),
        "right_decisions": hits(values, attended).sum(),
        "true_switches": 0.0,
        "true_delay": 0.0,
    }
    switches = attention.switches(end - hop)
    for start, stop in zip(switches, [*switches[1:], end], strict=False):
        following = (time >= start) & (time < stop) & right & (attended != UNKNOWN)
        counts["true_switches"] += 1
        counts["true_delay"] += min(time[following], default=stop) - start
    return counts


def rates(tallies: Iterable[Mapping[str, float]]) -> dict[str, float]:
    """Pool the counts of a listener's trials into metrics, with NaN for any that is undefined."""
    total: dict[str, float] = defaultdict(float)
    for counts in tallies:
        for name, count in counts.items():
            total[name] += float(count)

    def ratio(numerator: float, denominator: float) -> float:
        return numerator / denominator if denominator else math.nan

    switches = total["switches"]
    return {
        "accuracy": ratio(total["right"], total["windows"]),
        "steady_accuracy": ratio(
            total["right"] - total["right_in_transit"], total["windows"] - total["transit"]
        ),
        "switch_delay": ratio(total["delay"], switches),
        "detected_switch_delay": ratio(total["detected_delay"], total["detected"]),
        "missed_switches": ratio(switches - total["detected"], switches),
        "false_switches_per_minute": ratio(
            total["predicted"] - total["followed"], total["minutes"]
        ),
        "switch_f1": ratio(2 * total["matched"], switches and switches + total["predicted"]),
        "detection_latency": ratio(total["latency"], total["matched"]),
        "accuracy_at_decision": ratio(total["right_decisions"], total["decisions"]),
        "delay_from_switch": ratio(total["true_delay"], total["true_switches"]),
    }


def count_correct_windows(trials: Sequence[Evidence]) -> tuple[float, int]:
    """Count the windows in which the attended talker scores highest, and those with a label."""
    right = sum(e.hits().sum() for e in trials)
    return float(right), int(sum(np.count_nonzero(e.attended != UNKNOWN) for e in trials))


def window_accuracy(trials: Sequence[Evidence]) -> float:
    """Return the share of labelled windows in which the attended talker scores highest, or NaN."""
    right, labelled = count_correct_windows(trials)
    return right / labelled if labelled else math.nan


def reliability(probabilities: Array, attended: Array) -> Array:
    """Compute a reliability diagram, with ten bins of confidence.

    Parameters
    ----------
    probabilities : (window, talker)
        The tracker's probabilities.
    attended : (window,)
        The attended talker's index, or −1 where it is unknown.

    Returns
    -------
    bins : (bin, 3)
        The number of windows, the mean confidence and the accuracy in each occupied bin.
    """
    known = attended != UNKNOWN
    confidence = probabilities[known].max(axis=1)
    right = hits(probabilities, attended)[known]
    bins = np.minimum((confidence * _BINS).astype(int), _BINS - 1)
    sums = np.column_stack([np.bincount(bins, w, _BINS) for w in (None, confidence, right)])
    sums = sums[sums[:, 0] > 0]
    return np.hstack([sums[:, :1], sums[:, 1:] / sums[:, :1]])


def calibration(probabilities: Array, attended: Array) -> dict[str, float]:
    """Return the log loss in nats and the expected calibration error.

    The arguments are those of ``reliability``. Both metrics are NaN if no window has a label.
    """
    known = attended != UNKNOWN
    if not known.any():
        return {"log_loss": math.nan, "calibration_error": math.nan}
    truth = probabilities[known, attended[known]]
    count, confidence, accuracy = reliability(probabilities, attended).T
    return {
        "log_loss": float(-np.log(np.maximum(truth, 1e-15)).mean()),
        "calibration_error": float(np.average(abs(confidence - accuracy), weights=count)),
    }


def mesd(
    windows: Sequence[float],
    accuracies: Sequence[float],
    confidence: float = 0.8,
    comfort: float = 0.65,
    min_states: int = 5,
) -> float:
    """Return the minimal expected switch duration (MESD) in seconds, which is infinite at chance.

    The metric is that of Geirnaert, Francart and Bertrand (2020). It models a gain control as a
    Markov chain that takes one step for each decision.

    Parameters
    ----------
    windows
        Several window lengths in seconds.
    accuracies
        The two-talker accuracy of unsmoothed windows of each length.
    confidence
        The probability with which the chain must stay in its comfortable states.
    comfort
        Where those states begin, as a fraction of the chain's length.
    min_states
        The fewest states that the chain may have.
    """
    points = sorted((w, p) for w, p in zip(windows, accuracies, strict=True) if p > 0.5)
    if not points:
        return math.inf
    lengths, values = np.array(points).T
    grid = np.linspace(lengths[0], lengths[-1], 1000)
    curve = np.minimum(np.interp(grid, lengths, values), 1 - 1e-9)
    steps = [_expected_steps(p, confidence, comfort, min_states) for p in curve]
    return float((grid * steps).min())


def _expected_steps(p: float, confidence: float, comfort: float, min_states: int) -> float:
    """Return the mean number of decisions in which the chain reaches its comfortable states."""
    log_r = math.log(p / (1 - p))
    # The chain grows like 1 / log r, so near chance the search takes ever longer ranges.
    first = min_states
    while True:
        n = np.arange(first, 4 * first)
        bound = np.logaddexp(n * log_r + math.log(1 - confidence), math.log(confidence))
        enough = np.floor(bound / log_r) / (n - 1) >= comfort
        if enough.any():
            break
        if first > 1e5:
            return math.inf
        first *= 4
    target = math.ceil(comfort * (n[enough.argmax()] - 1) + 1)
    start = np.arange(1, target)
    weights = np.exp(-start * log_r)
    drift = 2 * p - 1
    hitting = (target - start) / drift + p * (math.exp(-target * log_r) - weights) / drift**2
    return float(np.average(hitting, weights=weights))
