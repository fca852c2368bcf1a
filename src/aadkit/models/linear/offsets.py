"""Finding the recordings whose EEG is early or late against the others, or drifts.

A recording's offset is where its view of the response best matches that of all the others. Minutes
of EEG often leave that open, and a search finds offsets in a quarter of studies of pure noise. So
timing is changed only where the offsets also help on recordings that the search did not see.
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
from aadkit.core.study import Fold
from aadkit.core.trial import TrialInfo
from aadkit.frontend.delays import likeliest_delay, response_log_odds
from aadkit.frontend.signals import LazyList, Signals
from aadkit.models.base import Offset
from aadkit.models.linear import whitening
from aadkit.models.linear.cross_covariance import CrossCovariance, Whitener
from aadkit.models.linear.moments import Lags

_SEEDS, _SWEEPS = 5, 4
_SHARPNESS = 3.0  # the match, in deviations, that a search expects before it has measured one
_AGREED = 0.7  # the share of recordings that fit best as they are, above which few are sought
_COST = math.log(16)  # log odds against any one offset
# Log odds on unseen recordings: for a response, for each recording; for the offsets, for each of
# them; and what both must have to spare.
_RESPONSE, _HELP, _SPARE = 2.0, 0.8, 2.0
_FOLDS = 5
_DRIFT_COST, _DRIFT_GAIN = 13.0, 1.2  # log odds against a drift, and how much better it must match
_VAGUE = 3.0  # samples of error, with which a recording is left as it is
_FAINT = 0.4  # of the usual recording's response, below which one has none to be placed by
_LEAST = 0.75  # samples; a smaller offset costs nothing


class _Matches:
    """How well each recording matches the others at each offset, in deviations of noise."""

    def __init__(self, viewer: Whitener, views: Sequence[CrossCovariance]) -> None:
        self._viewer, self._views = viewer, views
        self.offsets = np.arange(-viewer.reach, viewer.reach + 1)
        self._noise = np.outer(viewer.eeg_left, viewer.speech_left)
        self.anywhere = special.log_softmax(-0.5 * (3 * self.offsets / viewer.reach) ** 2)
        self.rows = np.array([view.rows for view in views])
        self._all = [viewer.at_offsets(v.pieces.sum(axis=0)) @ viewer.speech_side for v in views]

    def _placed(self, n: int, belief: Array) -> Array:
        return np.asarray(np.tensordot(belief.astype(np.float32), self._all[n], 1))

    def _template(self, n: int, others: Array) -> Array:
        """The others' summed views, scaled so that noise in recording ``n`` matches by ± 1."""
        size = math.sqrt(np.vdot(self._noise, np.square(others, dtype=float)) * self.rows[n])
        return np.asarray(others / (size or 1), np.float32)

    def _denoised(self, total: Array, rows: float) -> Array:
        """Summed views of so many rows, without the components that noise would give them."""
        powers, axes = np.linalg.eigh(total @ total.T)
        values = np.sqrt(np.maximum(powers, 1e-30)).astype(float) / rows
        edge = whitening.noise_edge(self._viewer.eeg_left, self._viewer.speech_left, rows)
        return np.asarray(axes * (whitening.denoised(values, edge) / values) @ (axes.T @ total))

    def _match(self, n: int, others: Array) -> Array:
        """(offset,) how well recording ``n`` matches some summed views."""
        own = self._all[n]
        return np.asarray(own.reshape(len(own), -1) @ self._template(n, others).ravel())

    def sweep(self, beliefs: Array, prior: Array | None, denoise: bool = False) -> Array:
        """(recording, offset) matches, given ``beliefs`` of that shape. With a ``prior``, the log
        odds of each offset, each recording's belief is then changed in turn."""
        placed = [self._placed(n, belief) for n, belief in enumerate(beliefs)]
        total, matches = np.sum(placed, axis=0), np.zeros(beliefs.shape)
        for n in range(len(beliefs)):
            others, rows = total - placed[n], self.rows.sum() - self.rows[n]
            matches[n] = self._match(n, self._denoised(others, rows) if denoise else others)
            if prior is not None:
                sharpness = max(_SHARPNESS, matches[n].max())
                beliefs[n] = special.softmax(sharpness * matches[n] + prior)
                total += self._placed(n, beliefs[n]) - placed[n]
        return matches

    def by_piece(self, beliefs: Array) -> list[Array]:
        """Each recording's (piece, offset) matches, which add up to the whole's."""
        placed = [self._placed(n, belief) for n, belief in enumerate(beliefs)]
        total, viewer, found = np.sum(placed, axis=0), self._viewer, []
        for n, view in enumerate(self._views):
            others = self._denoised(total - placed[n], self.rows.sum() - self.rows[n])
            template = self._template(n, others) @ viewer.speech_side.T
            found.append(
                np.array([np.tensordot(viewer.at_offsets(p), template) for p in view.pieces])
            )
        return found

    def unseen(self, train: Sequence[int], ends: Array, test: Sequence[int]) -> list[Array]:
        """Each test recording's (offset,) matches with the training ones, once those are moved by
        their (recording, 2) offsets at the start and at the end."""
        viewer, total = self._viewer, np.zeros((), np.float32)
        for n, (start, end) in zip(train, ends + viewer.reach, strict=True):
            pieces = self._views[n].pieces
            places = np.clip(_path(start, end, len(pieces)), 0, 2 * viewer.reach)
            for piece, place in zip(pieces, places, strict=True):
                total = total + viewer.at_offsets(piece)[place]
        others = self._denoised(total @ viewer.speech_side, self.rows[list(train)].sum())
        return [self._match(n, others) for n in test]


def _path(start: Array, end: Array, pieces: int) -> Array:
    """The nearest offset, as an index, in the middle of each piece of a drifting recording."""
    return np.asarray(np.rint(start + (end - start) * (np.arange(pieces) + 0.5) / pieces), int)


def _search(matches: _Matches) -> Array:
    """Each recording's offset, as an index: from no offsets, from a few, or from any."""
    count, none = len(matches.rows), np.eye(len(matches.offsets))[len(matches.offsets) // 2]
    start = np.tile(none, (count, 1))
    first = matches.sweep(start, None)
    agreed = np.mean(np.abs(matches.offsets[first.argmax(axis=1)]) <= 1) >= _AGREED
    few = (start.copy(), (_COST + math.log(count) + 2) * none)
    seeds = [np.outer(np.arange(count) == n, none) for n in np.argsort(-matches.rows)[:_SEEDS]]
    tries = [few] if agreed else [few, *((s, matches.anywhere) for s in (start.copy(), *seeds))]
    found = [start.argmax(axis=1)]
    for beliefs, prior in tries:
        for _ in range(2 if agreed else _SWEEPS):
            matches.sweep(beliefs, prior)
        found.append(beliefs.argmax(axis=1))
    distinct: list[Array] = list(np.unique(found, axis=0))
    best = max(distinct, key=partial(_worth, matches)) if distinct[1:] else distinct[0]
    if np.bincount(best).max() >= _AGREED * count:
        return best
    # Where most are off, the response without its noise places them more exactly.
    centred = np.clip(best - round(best.mean()) + none.argmax(), 0, len(none) - 1)
    beliefs = np.eye(len(none))[centred]
    for _ in range(_SWEEPS):
        matches.sweep(beliefs, matches.anywhere, denoise=True)
    return np.asarray(beliefs.argmax(axis=1))


def _worth(matches: _Matches, places: Array) -> float:
    """Log odds of these offsets. Each pair of recordings is matched twice, hence a quarter."""
    count = len(places)
    own = matches.sweep(np.eye(len(matches.offsets))[places], None)[np.arange(count), places]
    moved = count - np.bincount(places).max()
    choices = math.log(math.comb(count, moved) * (count + 1)) + 2 if moved else 0
    return float(np.sum(np.maximum(own, 0) ** 2) / 4 - moved * _COST - choices)


def _drift(pieces: Array, recordings: int) -> tuple[float, float] | None:
    """The offsets, as indices, at the start and the end of one of so many recordings, if it clearly
    drifts."""
    count, width = pieces.shape
    start, end = np.mgrid[:width, :width].reshape(2, -1, 1)
    places = _path(start, end, count)
    matches = np.maximum(pieces[np.arange(count), places].sum(axis=1), 0)
    steady = max(0, pieces.sum(axis=0).max())
    cost = _DRIFT_COST + math.log(recordings)
    clear = matches.max() > max(math.sqrt(steady**2 + 2 * cost), _DRIFT_GAIN * steady)
    best = matches >= matches.max()
    first, last = float(start[best].mean()), float(end[best].mean())
    return (first, last) if count > 2 and clear and abs(last - first) > 2 else None


def measure(viewer: Whitener, views: Sequence[CrossCovariance]) -> Array:
    """(view, 3) in samples: the offset at the start and at the end, and its error.

    Offsets count from what most views agree on, or else from their mean, and are 0 unless clear.
    """
    matches = _Matches(viewer, views)
    places, offsets = _search(matches), matches.offsets
    pieces = matches.by_piece(np.eye(len(offsets))[places])
    found, wholes = np.zeros((len(views), 3)), np.array([own.sum(axis=0) for own in pieces])
    best = wholes[np.arange(len(views)), places]
    for row, place, whole in zip(found, places, wholes, strict=True):
        sharpness = max(whole[place], 1.0)
        row[:2] = offsets[place] + _vertex(whole, place)
        row[2] = likeliest_delay(offsets, special.softmax(sharpness * whole + matches.anywhere))[1]
    alike = np.abs(places[:, None] - places) <= 1
    most = alike[alike.sum(axis=1).argmax()]
    usual = most if 3 * most.sum() >= 2 * len(places) else np.zeros(len(places), bool)
    centre = found[usual if usual.any() else slice(None), 0].mean()
    sizes = best / np.sqrt(matches.rows)
    unchanged = usual | (found[:, 2] > _VAGUE) | (sizes < _FAINT * np.median(sizes))
    found[:, :2] = np.where(unchanged[:, None], 0, found[:, :2] - centre)
    for row, own in zip(found, pieces, strict=True):
        if ends := _drift(own, len(views)):
            row[:2] = np.array(ends) + offsets[0] - centre
    found[np.abs(found[:, :2]).max(axis=1) < _LEAST, :2] = 0
    return found


def _vertex(values: Array, place: int) -> float:
    """How far beside a sample a parabola through its neighbours peaks."""
    if not 0 < place < len(values) - 1:
        return 0.0
    before, at, after = values[place - 1 : place + 2]
    bend = before - 2 * at + after
    return float(np.clip((before - after) / (2 * bend), -0.5, 0.5)) if bend < 0 else 0.0


def _confirmed(
    viewer: Whitener, views: Mapping[int, CrossCovariance], folds: Sequence[Fold]
) -> dict[int, Array]:
    """The rows of ``measure`` for those of one listener's trials that are off, by their index; none
    unless they help on unseen trials. That is tested on the ``folds``, if they split these trials,
    and otherwise on each fifth."""
    trials, own = list(views), list(views.values())
    found = measure(viewer, own) if len(own) > 2 else np.zeros((len(own), 3))
    if not (off := found[:, :2].any(axis=1)).any():
        return {}
    given = [[np.isin(trials, side) for side in (fold.train, fold.test)] for fold in folds]
    fifths = [np.arange(len(own)) % _FOLDS == n for n in range(min(_FOLDS, len(own)))]
    sides = [(train, test) for train, test in given if train.sum() > 1 and test.any()]
    matches, with_offsets, without = _Matches(viewer, own), [], []
    for masks in sides or [(~fifth, fifth) for fifth in fifths]:
        train, test = (np.flatnonzero(mask).tolist() for mask in masks)
        ends = measure(viewer, [own[n] for n in train])[:, :2]
        with_offsets += matches.unseen(train, ends, test)
        without += matches.unseen(train, 0 * ends, test)
    # An unseen recording is as likely to be off as these were found to be.
    on_time, share = matches.offsets == 0, off.mean()
    prior = (1 - share) * on_time + share * np.exp(matches.anywhere)
    corrected, plain = (
        response_log_odds(with_offsets, prior)[0],
        response_log_odds(without, on_time)[0],
    )
    helps = corrected > max(_RESPONSE * len(without), plain + _HELP * off.sum()) + _SPARE
    return {trials[n]: found[n] for n in np.flatnonzero(off)} if helps else {}


def find(
    trials: LazyList[Signals],
    infos: Sequence[TrialInfo],
    lags: Lags,
    reach: int,
    folds: Sequence[Fold] = (),
) -> list[list[Offset]]:
    """The trials whose timing differs from their listener's others'. The first list is from all the
    trials. One follows for each fold, from its training trials alone; a listener with no offset in
    the first is not searched again."""
    listeners, found = defaultdict(list), [list[Offset]() for _ in range(1 + len(folds))]
    for n, info in enumerate(infos):
        listeners[info.subject].append(n)
    for own in listeners.values():
        if len(own) < 3 or not (viewer := Whitener.of(trials.take(own), lags, reach)):
            continue
        views = {n: view for n in own if (view := viewer.view(trials[n])).rows}
        for offsets, side in zip(found, [own, *(fold.train for fold in folds)], strict=True):
            rows = _confirmed(viewer, {n: views[n] for n in side if n in views}, folds)
            if not rows and side is own:
                break
            offsets += [
                Offset(infos[n].subject, infos[n].trial, *(row / viewer.rate).tolist())
                for n, row in rows.items()
            ]
    return found


def moved(signals: Signals, offset: Offset | None) -> Signals:
    """A trial with its speech moved to meet its EEG."""
    if offset is None:
        return signals
    count = len(signals.valid)
    source = np.arange(count) - signals.rate * np.linspace(offset.start, offset.end, count)
    columns = read_all(signals.speech).reshape(count, -1).T
    speech = np.column_stack([ndimage.map_coordinates(column, [source]) for column in columns])
    valid = signals.valid & (source >= 0) & (source <= count - 1)
    return replace(signals, speech=speech.reshape(signals.speech.shape), valid=valid)


def scatter(found: Sequence[Offset], trials: int) -> float:
    """Seconds by which a typical one of the trials is off; 0 if most agree."""
    sizes = [abs(offset.start + offset.end) / 2 for offset in found]
    return float(1.48 * np.median(sizes + [0.0] * (trials - len(found))))
