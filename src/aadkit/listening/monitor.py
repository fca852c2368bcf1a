"""Live bad-channel detection for the page, with the stages of a decoder's front end."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from aadkit.core.attention import Array
from aadkit.core.channels import MICROVOLTS, microvolts_in
from aadkit.frontend.amplitudes import AmplitudeMeter, nominal_amplitudes, too_large_for_eeg
from aadkit.frontend.eeg import quality_chain
from aadkit.frontend.filters import BandPass
from aadkit.frontend.settings import NOISY, FrontendSettings
from aadkit.frontend.stage import Chain, Chunk
from aadkit.io.eeg.montages import locate, seen_from_above
from aadkit.live.sources import StreamDescription

_BAND = (1.0, 20.0)  # Hz
_SHOWN, _MEMORY, _BATCH = 3.0, 0.7, 0.2  # seconds
# For an electrode's own amplitude, and its present one.
_BASELINE_SECONDS, _RECENT_SECONDS = 60.0, 1.5
_FAILING = 0.3  # of the recent samples
_EQUATOR = 0.04  # metres above the ears, where the head is widest


class ElectrodeMonitor:
    """Finds the flat and the noisy among these ``electrodes`` of a stream.

    With no training to go by, each is judged against its own amplitude in the last minute, and in
    microvolts.

    Attributes
    ----------
    unit
        The unit of the samples: microvolts, unless the stream declares one that is no voltage.
    """

    def __init__(self, eeg: StreamDescription, electrodes: Sequence[str]) -> None:
        self._names = list(electrodes)
        self._columns = [eeg.labels.index(name) for name in self._names]
        places = locate(dict.fromkeys(self._names))
        self._places = {name: seen_from_above(place, _EQUATOR) for name, place in places.items()}
        settings, count = FrontendSettings(), len(self._names)
        resampling, self._detector = quality_chain(settings, eeg.rate, np.zeros(count, bool))
        self._meter = AmplitudeMeter(settings.rate, count, _BASELINE_SECONDS)
        unit = eeg.units[self._columns[0]] if eeg.units else ""
        self.unit = unit if unit and math.isnan(microvolts_in(unit)) else MICROVOLTS
        self._chain = resampling + Chain(
            [self._meter, self._detector, BandPass(settings, (_BAND,))]
        )
        self._rate, self._batch = settings.rate, _BATCH * eeg.rate
        self._waiting: list[Array] = []
        self._traces = np.zeros((round(_SHOWN * settings.rate), count))
        self._shares = np.zeros((2, count))  # failing, and flat

    def add(self, samples: Array) -> None:
        """Take the stream's next (time, channel) samples."""
        self._waiting.append(samples[:, self._columns])
        if sum(map(len, self._waiting)) < self._batch:
            return
        flat, chunk, self._waiting = self._detector.flat.copy(), np.concatenate(self._waiting), []
        self._detector.nominal = nominal_amplitudes([(self._meter.amplitudes(), self.unit)], NOISY)
        filtered, _, bad = self._chain.process(Chunk.of(chunk.astype(float)))
        if bad is not None and (count := len(filtered)):
            large = too_large_for_eeg(self._meter.amplitudes(_RECENT_SECONDS), self.unit, NOISY)
            shares = [(bad | large).mean(axis=0), (self._detector.flat - flat) / count]
            self._shares += -math.expm1(-count / self._rate / _MEMORY) * (shares - self._shares)
            self._traces = np.concatenate([self._traces, filtered])[-len(self._traces) :]

    def faults(self) -> dict[str, str]:
        """Return "flat" or "noisy" for each failing electrode, by its name."""
        failing, flat = self._shares
        kinds = np.where(2 * flat > failing, "flat", "noisy")
        return {
            n: str(kinds[k])
            for k, n in enumerate(self._names)
            if max(self._shares[:, k]) > _FAILING
        }

    @property
    def is_flat(self) -> bool:
        """Whether most electrodes are flat, which leaves a decoder without evidence."""
        return bool(np.mean(self._shares[1] > _FAILING) > 0.5)

    def advice(self) -> str:
        """Say which electrodes to fix and how, or return "" if all work."""
        faults = self.faults()
        remedies = {"flat": "Check the plug and the lead.", "noisy": "Part the hair, and add gel."}
        named = {kind: ", ".join(n for n in faults if faults[n] == kind) for kind in remedies}
        found = {kind: f"{kind.capitalize()}: {names}." for kind, names in named.items() if names}
        if len(faults) > len(self._names) / 2:
            most = "Most electrodes fail. Check the reference, the ground, and the cap's cable."
            if set(faults.values()) == {"noisy"} and len(faults) == len(self._names):
                return f"{most} If those are right, the stream's samples are not in {self.unit}."
            return " ".join([most, *found.values()])
        return " ".join(f"{names} {remedies[kind]}" for kind, names in found.items())

    def electrodes(self) -> list[dict[str, Any]]:
        """Describe each electrode for the page.

        Each has its ``name``, its ``status``, any ``place`` seen from above with the head's rim at
        1, and its last seconds as a ``trace`` in the ``unit``, with their root mean square ``rms``.
        """
        faults, traces = self.faults(), np.clip(np.nan_to_num(self._traces.T), -1e9, 1e9)
        return [
            {
                "name": name,
                "status": faults.get(name, "good"),
                "place": self._places.get(name),
                "trace": trace.round(1).tolist(),
                "rms": float(np.sqrt(np.mean(trace**2))),
            }
            for name, trace in zip(self._names, traces, strict=True)
        ]
