"""Checking that the markers of an XDF file are on the clock of its EEG.

A source may stamp its samples with any clock. The recorder notes its own time whenever it measures
a clock offset, and so gives a second account of when the recording began and ended.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from aadkit.core.attention import Array
from aadkit.io.eeg.timestamps import TimeAxis

_INTERVAL = 6.0  # seconds; LabRecorder measures the offsets every five
_MARGIN = 2 * _INTERVAL


@dataclass(frozen=True)
class EegClock:
    """The clock that stamped the EEG.

    Attributes
    ----------
    stamps : (sample,)
        The EEG's timestamps in seconds.
    axis
        The even time axis that they give.
    recorder : (offset,)
        The recorder's own times in seconds, if the file has any.
    """

    stamps: Array
    axis: TimeAxis
    recorder: Array

    def doubts(self, markers: Array) -> list[str]:
        """Say for each of a stream's (marker,) timestamps why it cannot be placed, or give ""."""
        if len(markers) and self._is_another(markers):
            doubt = (
                f"the markers' timestamps run from {markers.min():.0f} to {markers.max():.0f} s, "
                f"and the EEG's from {self.stamps.min():.0f} to {self.stamps.max():.0f} s, so they "
                "come from different clocks. Record both with the clock of LSL"
            )
            return [doubt] * len(markers)
        found = np.full(len(markers), "", object)
        for n in sorted([*self.axis.resets, *self.leaps], reverse=True):
            before, after = self.stamps[n - 1 : n + 1]
            twice = (markers >= after) & (markers <= self.stamps[n:].max())
            twice &= self.stamps[n:].max() >= self.stamps[:n].min()
            found[(markers > before) | twice] = (
                f"the EEG's timestamps jump by {after - before:+.6g} s after "
                f"{n / self.axis.rate:.6g} s of samples, and the markers' clock may not"
            )
        return list(found)

    def _is_another(self, markers: Array) -> bool:
        """Tell whether markers lie apart from the EEG, or alone keep the recorder's time."""
        first, last = self.stamps.min(), self.stamps.max()
        if markers.max() < first - _MARGIN or markers.min() > last + _MARGIN:
            return True
        if len(self.recorder) < 2:
            return False
        begin, end = self.recorder.min() - _MARGIN, self.recorder.max() + _MARGIN
        inside = _MARGIN + _INTERVAL
        shifted = (first < begin and last < end - inside) or (last > end and first > begin + inside)
        return bool(shifted and begin <= markers.min() and markers.max() <= end)

    @cached_property
    def leaps(self) -> list[int]:
        """The samples before which the EEG's clock gained time that the recorder did not."""
        if len(self.recorder) < 2:
            return []
        gained = self.stamps[-1] - self.recorder.max()
        lost = {n: count / self.axis.rate for n, count in self.axis.dropped_samples.items()}
        largest = max(lost.values(), default=0)
        # Without the leap, the EEG would end within an interval of the last measurement, or before.
        if gained <= _MARGIN or sum(lost.values()) < gained - _INTERVAL:
            return []
        return [n for n, seconds in lost.items() if seconds >= min(_MARGIN, largest)]
