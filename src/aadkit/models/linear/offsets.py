"""Finding the recordings whose EEG is early or late against the others, or whose clock drifts.

A recording's offset is where its cross-covariance best matches a template, the sum of all the
others'. Minutes of EEG often leave that open, and a search finds offsets in a quarter of studies of
pure noise. So timing is changed only where the offsets also help in cross-validation.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import ndimage, special

from aadkit.core.attention import Array
from aadkit.core.lazy import read_all
from aadkit.core.series import parabolic_peak
from aadkit.core.study import Fold
from aadkit.core.trial import TrialInfo
from aadkit.frontend.delays import likeliest_delay, response_log_odds
from aadkit.frontend.signals import LazyList, Signals
from aadkit.models.base import Offset
from aadkit.models.linear import whitening
from aadkit.models.linear.cross_covariance import CrossCovariance, Whitener
from aadkit.models.linear.moments import Lags

_RESTARTS, _SWEEPS = 5, 4
_SHARPNESS = 3.0  # the match, in deviations, that a search expects before it has measured one
_MAJORITY = 0.7  # the share of recordings that fit best as they are, above which few are sought
_OFFSET_COST = math.log(16)  # log odds against any one offset
# The log odds that held-out recordings must give: for a response (per recording), for the offsets
# (per offset), and a margin on top of both.
_RESPONSE_LOG_ODDS, _GAIN_LOG_ODDS, _MARGIN_LOG_ODDS = 2.0, 0.8, 2.0
_FOLDS = 5
_DRIFT_COST, _DRIFT_GAIN = 13.0, 1.2  # log odds against a drift, and how much better it must match
_MAX_ERROR = 3.0  # samples of error, with which a recording is left as it is
_MIN_RESPONSE = 0.4  # of the median response; a weaker one cannot place its recording
_MIN_OFFSET = 0.75  # samples; a smaller offset costs nothing


class _TemplateMatcher:
    """Matches each recording with the others at each offset, in standard deviations of noise."""

    def __init__(self, whitener: Whitener, recordings: Sequence[CrossCovariance]) -> None:
        self._whitener, self._recordings = whitener, recordings
        self.offsets = np.arange(-whitener.reach, whitener.reach + 1)
        self._noise = np.outer(whitener.eeg_variances, whitener.speech_variances)
        self.log_prior = special.log_softmax(-0.5 * (3 * self.offsets / whitener.reach) ** 2)
        self.rows = np.array([cov.rows for cov in recordings])
        self._by_offset = [
            whitener.at_offsets(cov.segments.sum(axis=0)) @ whitener.speech_whitening
            for cov in recordings
        ]

    def _expected(self, n: int, belief: Array) -> Array:
        """Average the cross-covariance of recording ``n`` over an (offset,) belief."""
        return np.asarray(np.tensordot(belief.astype(np.float32), self._by_offset[n], 1))

    def _template(self, n: int, others: Array) -> Array:
        """Scale the others' sum so that its match with noise in recording ``n`` has variance 1."""
        size = math.sqrt(np.vdot(self._noise, np.square(others, dtype=float)) * self.rows[n])
        return np.asarray(others / (size or 1), np.float32)

    def _denoised(self, total: Array, rows: float) -> Array:
        """Shrink the singular values of a sum over so many ``rows``, to take out its noise."""
        powers, axes = np.linalg.eigh(total @ total.T)
        values = np.sqrt(np.maximum(powers, 1e-30)).astype(float) / rows
        edge = whitening.noise_edge(
            self._whitener.eeg_variances, self._whitener.speech_variances, rows
        )
        return np.asarray(
            axes * (whitening.shrink_singular_values(values, edge) / values) @ (axes.T @ total)
        )

    def _match(self, n: int, others: Array) -> Array:
        """Return the (offset,) match of recording ``n`` with a sum of other recordings."""
        own = self._by_offset[n]
        return np.asarray(own.reshape(len(own), -1) @ self._template(n, others).ravel())

    def sweep(self, beliefs: Array, prior: Array | None, denoise: bool = False) -> Array:
        """Return the (recording, offset) matches, given ``beliefs`` of that shape.

        With a ``prior``, the log odds of each offset, each recording's belief is also updated in
        turn and in place, as in coordinate ascent.
        """
        aligned = [self._expected(n, belief) for n, belief in enumerate(beliefs)]
        total, matches = np.sum(aligned, axis=0), np.zeros(beliefs.shape)
        for n in range(len(beliefs)):
            others, rows = total - aligned[n], self.rows.sum() - self.rows[n]
            matches[n] = self._match(n, self._denoised(others, rows) if denoise else others)
            if prior is not None:
                sharpness = max(_SHARPNESS, matches[n].max())
                beliefs[n] = special.softmax(sharpness * matches[n] + prior)
                total += self._expected(n, beliefs[n]) - aligned[n]
        return matches

    def segment_matches(self, beliefs: Array) -> list[Array]:
        """Return each recording's (segment, offset) matches, which add up to its whole match."""
        aligned = [self._expected(n, belief) for n, belief in enumerate(beliefs)]
        total, whitener, found = np.sum(aligned, axis=0), self._whitener, []
        for n, cov in enumerate(self._recordings):
            others = self._denoised(total - aligned[n], self.rows.sum() - self.rows[n])
            template = self._template(n, others) @ whitener.speech_whitening.T
            found.append(
                np.array([np.tensordot(whitener.at_offsets(p), template) for p in cov.segments])
            )
        return found

    def held_out_matches(
        self, train: Sequence[int], ends: Array, test: Sequence[int]
    ) -> list[Array]:
        """Return each test recording's (offset,) match with the aligned training recordings.

        ``ends`` is (recording, 2), with each training recording's offset at its start and its end.
        """
        whitener, total = self._whitener, np.zeros((), np.float32)
        for n, (start, end) in zip(train, ends + whitener.reach, strict=True):
            segments = self._recordings[n].segments
            places = np.clip(_linear_path(start, end, len(segments)), 0, 2 * whitener.reach)
            for segment, place in zip(segments, places, strict=True):
                total = total + whitener.at_offsets(segment)[place]
        others = self._denoised(total @ whitener.speech_whitening, self.rows[list(train)].sum())
        return [self._match(n, others) for n in test]


def _linear_path(start: Array, end: Array, segments: int) -> Array:
    """Return the index of the nearest offset in the middle of each segment of a linear drift."""
    return np.asarray(np.rint(start + (end - start) * (np.arange(segments) + 0.5) / segments), int)


def _search(matcher: _TemplateMatcher) -> Array:
    """Return the index of each recording's offset, from a search with several starting points.

    The candidates are no offsets, a few offsets and, unless most recordings agree, any offsets.
    """
    count, on_time = len(matcher.rows), np.eye(len(matcher.offsets))[len(matcher.offsets) // 2]
    start = np.tile(on_time, (count, 1))
    first = matcher.sweep(start, None)
    agreed = np.mean(np.abs(matcher.offsets[first.argmax(axis=1)]) <= 1) >= _MAJORITY
    few = (start.copy(), (_OFFSET_COST + math.log(count) + 2) * on_time)
    seeds = [
        np.outer(np.arange(count) == n, on_time) for n in np.argsort(-matcher.rows)[:_RESTARTS]
    ]
    starts = [few] if agreed else [few, *((s, matcher.log_prior) for s in (start.copy(), *seeds))]
    candidates = [start.argmax(axis=1)]
    for beliefs, prior in starts:
        for _ in range(2 if agreed else _SWEEPS):
            matcher.sweep(beliefs, prior)
        candidates.append(beliefs.argmax(axis=1))
    distinct: list[Array] = list(np.unique(candidates, axis=0))
    best = max(distinct, key=partial(_log_odds, matcher)) if distinct[1:] else distinct[0]
    if np.bincount(best).max() >= _MAJORITY * count:
        return best
    # Where most are off, the response without its noise places them more exactly.
    centred = np.clip(best - round(best.mean()) + on_time.argmax(), 0, len(on_time) - 1)
    beliefs = np.eye(len(on_time))[centred]
    for _ in range(_SWEEPS):
        matcher.sweep(beliefs, matcher.log_prior, denoise=True)
    return np.asarray(beliefs.argmax(axis=1))


def _log_odds(matcher: _TemplateMatcher, indices: Array) -> float:
    """Return the log odds of these offsets. Each pair is matched twice, hence the quarter."""
    count = len(indices)
    z_scores = matcher.sweep(np.eye(len(matcher.offsets))[indices], None)[np.arange(count), indices]
    moved = count - np.bincount(indices).max()
    choices = math.log(math.comb(count, moved) * (count + 1)) + 2 if moved else 0
    return float(np.sum(np.maximum(z_scores, 0) ** 2) / 4 - moved * _OFFSET_COST - choices)


def _clock_drift(segments: Array, recordings: int) -> tuple[float, float] | None:
    """Return the indices of a recording's offsets at its start and end, if it clearly drifts.

    ``segments`` has its (segment, offset) matches. The threshold rises with the number of
    ``recordings`` that are tested.
    """
    count, width = segments.shape
    start, end = np.mgrid[:width, :width].reshape(2, -1, 1)
    places = _linear_path(start, end, count)
    matches = np.maximum(segments[np.arange(count), places].sum(axis=1), 0)
    steady = max(0, segments.sum(axis=0).max())
    cost = _DRIFT_COST + math.log(recordings)
    clear = matches.max() > max(math.sqrt(steady**2 + 2 * cost), _DRIFT_GAIN * steady)
    best = matches >= matches.max()
    first, last = float(start[best].mean()), float(end[best].mean())
    return (first, last) if count > 2 and clear and abs(last - first) > 2 else None


def measure(whitener: Whitener, recordings: Sequence[CrossCovariance]) -> Array:
    """Estimate each recording's offset against the others, without cross-validating it.

    Offsets count from what most recordings agree on, or else from their mean. They are 0 unless
    they are clear.

    Parameters
    ----------
    whitener
        The whitening that the recordings share.
    recordings
        The cross-covariance of each.

    Returns
    -------
    (recording, 3)
        The offset at the start, the offset at the end and its error, in samples.
    """
    matcher = _TemplateMatcher(whitener, recordings)
    indices, offsets = _search(matcher), matcher.offsets
    segments = matcher.segment_matches(np.eye(len(offsets))[indices])
    estimates = np.zeros((len(recordings), 3))
    totals = np.array([by_segment.sum(axis=0) for by_segment in segments])
    best = totals[np.arange(len(recordings)), indices]
    for row, index, total in zip(estimates, indices, totals, strict=True):
        sharpness = max(total[index], 1.0)
        row[:2] = offsets[index] + parabolic_peak(total, index)
        row[2] = likeliest_delay(offsets, special.softmax(sharpness * total + matcher.log_prior))[1]
    alike = np.abs(indices[:, None] - indices) <= 1
    largest_group = alike[alike.sum(axis=1).argmax()]
    majority = largest_group & (3 * largest_group.sum() >= 2 * len(indices))
    centre = estimates[majority if majority.any() else slice(None), 0].mean()
    sizes = best / np.sqrt(matcher.rows)
    too_weak = sizes < _MIN_RESPONSE * np.median(sizes)
    unchanged = majority | (estimates[:, 2] > _MAX_ERROR) | too_weak
    estimates[:, :2] = np.where(unchanged[:, None], 0, estimates[:, :2] - centre)
    for row, by_segment in zip(estimates, segments, strict=True):
        if ends := _clock_drift(by_segment, len(recordings)):
            row[:2] = np.array(ends) + offsets[0] - centre
    estimates[np.abs(estimates[:, :2]).max(axis=1) < _MIN_OFFSET, :2] = 0
    return estimates


def _validated_offsets(
    whitener: Whitener, recordings: Mapping[int, CrossCovariance], folds: Sequence[Fold]
) -> dict[int, Array]:
    """Return the rows of ``measure`` for one listener's mistimed trials, by the trial's index.

    There are none unless the offsets help on held-out trials. That is tested on the ``folds`` if
    they split these trials, and otherwise on each fifth.
    """
    trials, ordered = list(recordings), list(recordings.values())
    estimates = measure(whitener, ordered) if len(ordered) > 2 else np.zeros((len(ordered), 3))
    if not (off := estimates[:, :2].any(axis=1)).any():
        return {}
    given = [[np.isin(trials, side) for side in (fold.train, fold.test)] for fold in folds]
    fifths = [np.arange(len(ordered)) % _FOLDS == n for n in range(min(_FOLDS, len(ordered)))]
    splits = [(train, test) for train, test in given if train.sum() > 1 and test.any()]
    matcher, with_offsets, without = _TemplateMatcher(whitener, ordered), [], []
    for masks in splits or [(~fifth, fifth) for fifth in fifths]:
        train, test = (np.flatnonzero(mask).tolist() for mask in masks)
        ends = measure(whitener, [ordered[n] for n in train])[:, :2]
        with_offsets += matcher.held_out_matches(train, ends, test)
        without += matcher.held_out_matches(train, 0 * ends, test)
    # An unseen recording is as likely to be off as these were found to be.
    on_time, share = matcher.offsets == 0, off.mean()
    prior = (1 - share) * on_time + share * np.exp(matcher.log_prior)
    corrected = response_log_odds(with_offsets, prior)[0]
    plain = response_log_odds(without, on_time)[0]
    needed = max(_RESPONSE_LOG_ODDS * len(without), plain + _GAIN_LOG_ODDS * off.sum())
    helps = corrected > needed + _MARGIN_LOG_ODDS
    return {trials[n]: estimates[n] for n in np.flatnonzero(off)} if helps else {}


def find(
    trials: LazyList[Signals],
    infos: Sequence[TrialInfo],
    lags: Lags,
    reach: int,
    folds: Sequence[Fold] = (),
) -> list[list[Offset]]:
    """Find the trials whose timing differs from that of their listener's other trials.

    Parameters
    ----------
    trials, infos
        The training trials and their names. A listener needs three or more.
    lags
        The model's layout of covariances.
    reach
        The largest offset either way, in samples.
    folds
        The inner folds.

    Returns
    -------
    list
        The offsets found in all the trials, and then those found in each fold's training trials
        alone. A listener with no offset in the first is not searched again.
    """
    listeners, found = defaultdict(list), [list[Offset]() for _ in range(1 + len(folds))]
    for n, info in enumerate(infos):
        listeners[info.subject].append(n)
    for indices in listeners.values():
        if len(indices) < 3 or not (whitener := Whitener.of(trials.take(indices), lags, reach)):
            continue
        covariances = trials.take(indices).map(whitener.cross_covariance)
        recordings = {n: cov for n, cov in zip(indices, covariances, strict=True) if cov.rows}
        for offsets, training in zip(
            found, [indices, *(fold.train for fold in folds)], strict=True
        ):
            rows = _validated_offsets(
                whitener, {n: recordings[n] for n in training if n in recordings}, folds
            )
            if not rows and training is indices:
                break
            offsets += [
                Offset(infos[n].subject, infos[n].trial, *(row / whitener.rate).tolist())
                for n, row in rows.items()
            ]
    return found


def shift_speech(signals: Signals, offset: Offset | None) -> Signals:
    """Return a trial whose speech is resampled to meet its EEG, given its ``offset``, if any."""
    if offset is None:
        return signals
    count = len(signals.valid)
    source = np.arange(count) - signals.rate * np.linspace(offset.start, offset.end, count)
    columns = read_all(signals.speech).reshape(count, -1).T
    speech = np.column_stack([ndimage.map_coordinates(column, [source]) for column in columns])
    valid = signals.valid & (source >= 0) & (source <= count - 1)
    return replace(signals, speech=speech.reshape(signals.speech.shape), valid=valid)


def scatter(found: Sequence[Offset], trials: int) -> float:
    """Return a robust standard deviation of the offsets in seconds, which is 0 if most agree.

    ``trials`` counts all the trials, and those that are not in ``found`` are on time.
    """
    sizes = [abs(offset.start + offset.end) / 2 for offset in found]
    return float(1.48 * np.median(sizes + [0.0] * (trials - len(found))))
