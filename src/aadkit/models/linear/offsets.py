"""Finding the recordings whose EEG is early or late against the others, or drifts.

A recording's offset is where its view of the response best matches that of all the others. Minutes
of EEG often leave that open, so timing is changed only on clear evidence.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy import ndimage, special

from aadkit.core.attention import Array
from aadkit.core.delays import peak
from aadkit.core.storage import digest
from aadkit.core.stored import changed
from aadkit.core.trial import TrialInfo
from aadkit.frontend.signals import Lazy, Signals
from aadkit.models.base import Offset
from aadkit.models.linear import whitening
from aadkit.models.linear.moments import Lags
from aadkit.models.linear.views import View, Viewer

_SEEDS, _SWEEPS = 5, 4
_SHARPNESS = 3.0  # the match, in deviations, that a search expects before it has measured one
_AGREED = 0.7  # the share of recordings that fit best as they are, above which few are sought
_COST = math.log(16)  # log odds against any one offset
_DRIFT_COST, _DRIFT_GAIN = 14.0, 1.2  # log odds against a drift, and how much better it must match
_VAGUE = 2.0  # samples of error, with which one recording is not set against the rest
_LEAST = 0.75  # samples; a smaller offset costs nothing


class _Matches:
    """How well each recording matches the others at each offset, in deviations of noise."""

    def __init__(self, viewer: Viewer, views: Sequence[View]) -> None:
        self._viewer, self._views = viewer, views
        self.offsets = np.arange(-viewer.reach, viewer.reach + 1)
        self.rows = np.array([view.rows for view in views])
        self._all = [viewer.at_offsets(v.pieces.sum(axis=0)) @ viewer.speech_side for v in views]
        self._noise = np.outer(viewer.eeg_left, viewer.speech_left)

    def _placed(self, n: int, belief: Array) -> Array:
        return np.asarray(np.tensordot(belief.astype(np.float32), self._all[n], 1))

    def _template(self, n: int, others: Array, denoise: bool) -> Array:
        """The others' summed views, scaled so that noise in recording ``n`` matches by ± 1."""
        if denoise:
            viewer, rows = self._viewer, self.rows.sum() - self.rows[n]
            powers, axes = np.linalg.eigh(others @ others.T)
            values = np.sqrt(np.maximum(powers, 1e-30)).astype(float) / rows
            edge = whitening.noise_edge(viewer.eeg_left, viewer.speech_left, rows)
            others = axes * (whitening.denoised(values, edge) / values) @ (axes.T @ others)
        size = math.sqrt(np.vdot(self._noise, np.square(others, dtype=float)) * self.rows[n])
        return np.asarray(others / (size or 1), np.float32)

    def sweep(self, beliefs: Array, prior: Array | None, denoise: bool = False) -> Array:
        """(recording, offset) matches, given ``beliefs`` of that shape. With a ``prior``, the log
        odds of each offset, each recording's belief is then changed in turn."""
        placed = [self._placed(n, belief) for n, belief in enumerate(beliefs)]
        total, matches = np.sum(placed, axis=0), np.zeros(beliefs.shape)
        for n, own in enumerate(self._all):
            template = self._template(n, total - placed[n], denoise)
            matches[n] = own.reshape(len(own), -1) @ template.ravel()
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
            template = self._template(n, total - placed[n], True) @ viewer.speech_side.T
            found.append(
                np.array([np.tensordot(viewer.at_offsets(p), template) for p in view.pieces])
            )
        return found


def _search(matches: _Matches) -> Array:
    """Each recording's offset, as an index: from no offsets, from a few, or from any."""
    count, none = len(matches.rows), np.eye(len(matches.offsets))[len(matches.offsets) // 2]
    start = np.tile(none, (count, 1))
    first = matches.sweep(start, None)
    agreed = np.mean(np.abs(matches.offsets[first.argmax(axis=1)]) <= 1) >= _AGREED
    few = (start.copy(), (_COST + math.log(count) + 2) * none)
    anywhere = -0.5 * (3 * matches.offsets / matches.offsets[-1]) ** 2
    seeds = [np.outer(np.arange(count) == n, none) for n in np.argsort(-matches.rows)[:_SEEDS]]
    tries = [few] if agreed else [few, *((s, anywhere) for s in (start.copy(), *seeds))]
    found = [start.argmax(axis=1)]
    for beliefs, prior in tries:
        for _ in range(2 if agreed else _SWEEPS):
            matches.sweep(beliefs, prior)
        found.append(beliefs.argmax(axis=1))
    distinct: list[Array] = list(np.unique(found, axis=0))
    return max(distinct, key=partial(_worth, matches)) if distinct[1:] else distinct[0]


def _worth(matches: _Matches, places: Array) -> float:
    """Log odds of these offsets. Each pair of recordings is matched twice, hence a quarter."""
    count = len(places)
    own = matches.sweep(np.eye(len(matches.offsets))[places], None)[np.arange(count), places]
    moved = count - np.bincount(places).max()
    choices = math.log(math.comb(count, moved) * (count + 1)) + 2 if moved else 0
    return float(np.sum(np.maximum(own, 0) ** 2) / 4 - moved * _COST - choices)


def _drift(pieces: Array) -> tuple[float, float] | None:
    """The offsets, as indices, at a recording's start and end, if it clearly drifts."""
    count, width = pieces.shape
    start, end = np.mgrid[:width, :width].reshape(2, -1, 1)
    places = np.rint(start + (end - start) * (np.arange(count) + 0.5) / count).astype(int)
    matches = np.maximum(pieces[np.arange(count), places].sum(axis=1), 0)
    steady = max(0, pieces.sum(axis=0).max())
    clear = matches.max() > max(math.sqrt(steady**2 + 2 * _DRIFT_COST), _DRIFT_GAIN * steady)
    best = matches >= matches.max()
    first, last = float(start[best].mean()), float(end[best].mean())
    return (first, last) if count > 2 and clear and abs(last - first) > 2 else None


def measure(viewer: Viewer, views: Sequence[View]) -> Array:
    """(view, 3) in samples: the offset at the start and at the end, and its error.

    Offsets count from what most views agree on, or else from their mean, and are 0 unless clear.
    """
    matches = _Matches(viewer, views)
    places, offsets = _search(matches), matches.offsets
    pieces = matches.by_piece(np.eye(len(offsets))[places])
    found = np.zeros((len(views), 3))
    for row, place, own in zip(found, places, pieces, strict=True):
        whole = own.sum(axis=0)
        sharpness = max(whole[place], 1.0)
        row[:2] = offsets[place] + _vertex(whole, place)
        row[2] = peak(offsets, special.softmax(sharpness * whole))[1]
    alike = np.abs(places[:, None] - places) <= 1
    most = alike[alike.sum(axis=1).argmax()]
    usual = most if 3 * most.sum() >= 2 * len(places) else np.zeros(len(places), bool)
    centre = found[usual if usual.any() else slice(None), 0].mean()
    unchanged = usual | (usual.any() & (found[:, 2] > _VAGUE))
    found[:, :2] = np.where(unchanged[:, None], 0, found[:, :2] - centre)
    for row, own in zip(found, pieces, strict=True):
        if ends := _drift(own):
            row[:2] = np.array(ends) + offsets[0] - centre
    return found


def _vertex(values: Array, place: int) -> float:
    """How far beside a sample a parabola through its neighbours peaks."""
    if not 0 < place < len(values) - 1:
        return 0.0
    before, at, after = values[place - 1 : place + 2]
    bend = before - 2 * at + after
    return float(np.clip((before - after) / (2 * bend), -0.5, 0.5)) if bend < 0 else 0.0


def find(trials: Lazy[Signals], infos: Sequence[TrialInfo], lags: Lags, reach: int) -> list[Offset]:
    """The trials whose timing differs from their listener's others'."""
    listeners, found = defaultdict(list), []
    for n, info in enumerate(infos):
        listeners[info.subject].append(n)
    for own in listeners.values():
        if len(own) < 2 or not (viewer := Viewer.of(trials.take(own), lags, reach)):
            continue
        seen = [(s.info, s.rate, viewer.view(s)) for s in trials.take(own)]
        if len(seen := [item for item in seen if item[2].rows]) > 1:
            rows = zip(seen, measure(viewer, [view for _, _, view in seen]), strict=True)
            found += [
                Offset(info.subject, info.trial, *(row / rate).tolist())
                for (info, rate, _), row in rows
                if np.abs(row[:2]).max() >= _LEAST
            ]
    return found


def corrected(trials: Lazy[Signals], found: Sequence[Offset]) -> Lazy[Signals]:
    """The trials, with the speech of those that were ``found`` moved to meet their EEG."""
    offsets = {(offset.subject, offset.trial): offset for offset in found}
    return Lazy([partial(_moved, load, offsets) for load in trials.loaders])


def _moved(load: Callable[[], Signals], offsets: dict[tuple[str, str], Offset]) -> Signals:
    signals = load()
    offset = offsets.get((signals.info.subject, signals.info.trial))
    if offset is None:
        return signals
    count = len(signals.valid)
    source = np.arange(count) - signals.rate * np.linspace(offset.start, offset.end, count)
    columns = signals.speech.reshape(count, -1).T
    speech = np.column_stack([ndimage.map_coordinates(column, [source]) for column in columns])
    valid = signals.valid & (source >= 0) & (source <= count - 1)
    key = digest(signals.key, offset.start, offset.end)
    return changed(signals, speech=speech.reshape(signals.speech.shape), valid=valid, key=key)


def scatter(found: Sequence[Offset], trials: int) -> float:
    """Seconds by which a typical one of the trials is off; 0 if most agree."""
    sizes = [abs(offset.start + offset.end) / 2 for offset in found]
    return float(1.48 * np.median(sizes + [0.0] * (trials - len(found))))
