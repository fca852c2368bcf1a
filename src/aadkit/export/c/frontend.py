"""The tables of the front end, from the stages' own descriptions of themselves.

Each function here is the counterpart of the init function in the C file that it names.
"""

import math
from fractions import Fraction
from typing import Any, TypeVar

import numpy as np

from aadkit.audio.iir import forgetting
from aadkit.core.attention import Array
from aadkit.core.errors import InputError
from aadkit.core.progress import log
from aadkit.export.c.gammatone import add_gammatone
from aadkit.export.c.tables import WORD_BYTES, Section, Tables, as_fraction
from aadkit.frontend.bad_channels import BadChannelDetector
from aadkit.frontend.blinks import RemoveBlinks
from aadkit.frontend.eeg import PickChannels, Rereference
from aadkit.frontend.filters import BandPass, Normalise, RemoveRunningMean, butterworth
from aadkit.frontend.gaps import GapBridge
from aadkit.frontend.interpolation import InterpolateBads
from aadkit.frontend.resample import Resample
from aadkit.frontend.speech.gammatone import Gammatone
from aadkit.frontend.speech.onsets import Onsets
from aadkit.frontend.stage import Chain, Stage

_MANY_WEIGHTS = 12_000  # in a resampler's kernels
_BACKLOG_SECONDS = 0.5  # by which a push may run ahead of the decisions

StageT = TypeVar("StageT", bound=Stage)


class Stages:
    """Hands out a chain's stages in the runtime's order, and refuses any that the runtime lacks."""

    def __init__(self, chain: Chain) -> None:
        self._left = list(chain.stages)

    def optional(self, kind: type[StageT]) -> StageT | None:
        """Take the next stage if it is of just this class. A subclass may compute anything."""
        if self._left and type(stage := self._left[0]) is kind:
            del self._left[0]
            return stage
        return None

    def required(self, kind: type[StageT]) -> StageT:
        """Take the next stage, which must be of this class."""
        if not (stage := self.optional(kind)):
            raise self._refusal()
        return stage

    def finish(self) -> None:
        """Refuse any stage that is left."""
        if self._left:
            raise self._refusal()

    def _refusal(self) -> InputError:
        name = type(self._left[0]).__name__ if self._left else "that it ends with"
        return InputError(
            f"the runtime lacks its stage {name}. Fit it with the speech feature onsets, envelope "
            "or gammatone, or export it as ONNX."
        )


def described(stage: Stage) -> dict[str, Any]:
    """Return a stage's constants by name."""
    return stage.describe() or {}


def add_fifo(section: Section, rate: float, columns: int, at_once: int = 1) -> None:
    """Add a queue (fifo.c) for rows at ``rate`` Hz, of which one sample gives up to ``at_once``."""
    section.ints(queue_slots=(slots := math.ceil(_BACKLOG_SECONDS * rate) + at_once + 2))
    section.state_words += slots * columns


def add_eeg(tables: Tables, chain: Chain) -> None:
    """Add the stages of the EEG (eeg.c)."""
    stages = Stages(chain)
    columns = stages.required(PickChannels).indices
    channels = len(columns)
    _add_gaps(tables.add("gaps"), stages.required(GapBridge), columns)
    resample = stages.required(Resample)
    at_once = _add_resample(tables.add("eeg_resample"), resample, 1, channels)
    _add_bad_channels(tables.add("bad_channels"), stages.required(BadChannelDetector))
    _add_band_pass(tables.add("eeg_band_pass"), stages.required(BandPass), channels)
    _add_interpolation(tables.add("interpolate"), stages.required(InterpolateBads), channels)
    _add_blinks(tables.add("blinks"), stages.optional(RemoveBlinks), channels)
    _add_reference(tables.add("reference"), stages.required(Rereference), channels)
    _add_centre(tables.add("centre"), stages.optional(RemoveRunningMean), channels)
    _add_normalise(tables.add("eeg_normalise"), stages.optional(Normalise), 1, channels)
    stages.finish()
    add_fifo(tables.add("eeg_output"), resample.rate_out, channels + 1, at_once)


def add_speech(tables: Tables, chain: Chain, talkers: int, width: int) -> None:
    """Add the stages (speech.c) for talkers whose streams have ``width`` columns."""
    stages, section = Stages(chain), tables.add("gammatone")
    section.ints(enabled=bool(bank := stages.optional(Gammatone)))
    if bank:
        add_gammatone(section, described(bank), talkers)
        width = bank.columns(width)
    resample = stages.required(Resample)
    at_once = _add_resample(tables.add("speech_resample"), resample, talkers, width)
    onsets = stages.optional(Onsets)
    _add_onsets(tables.add("onsets"), onsets, talkers, width)
    width = onsets.columns(width) if onsets else width
    _add_band_pass(tables.add("speech_band_pass"), stages.required(BandPass), talkers * width)
    _add_normalise(tables.add("speech_normalise"), stages.optional(Normalise), talkers, width)
    stages.finish()
    section, columns = tables.add("speech_output"), talkers * width + 1
    add_fifo(section, resample.rate_out, columns, at_once)
    section.state_words += columns


def _add_gaps(section: Section, stage: GapBridge, columns: Array) -> None:
    own = described(stage)
    section.ints(channels=len(columns), columns=columns)
    section.ints(short_samples=own["short_samples"], starts_at_zero=own["starts_at_zero"])
    section.state_words += 6 * len(columns)
    section.operations += 2 * len(columns) * stage.rate


def _add_resample(section: Section, stage: Resample, signals: int, width: int) -> int:
    """Add a resampler with only the phases that it visits, and return its most outputs at once."""
    own, ratio = described(stage), as_fraction(stage.rate / stage.rate_out)
    spacing, stride = ratio * int(own["phases"]), 1
    if spacing.denominator == 1:
        stride = math.gcd(spacing.numerator, own["phases"])
    phases, spacing = int(own["phases"]) // stride, spacing / stride
    taps = len(unused := np.zeros_like(own["kernels"]["0"]))
    kernels = np.array([own["kernels"].get(str(n * stride), unused)[::-1] for n in range(phases)])
    if kernels.size > _MANY_WEIGHTS:
        log.warning(
            "Resampling from %g to %g Hz takes %d kB of tables. A device with a rounder rate, such "
            "as 250 Hz for EEG and 16 kHz for sound, needs a few kB.",
            *(stage.rate, stage.rate_out, kernels.size * WORD_BYTES // 1000),
        )
    section.ints(phases=phases)
    section.clock("spacing", spacing, phase=0.5)  # positions are rounded to the nearest phase
    section.ints(taps=taps, centre=kernels[0].argmax())
    section.floats(kernels=kernels, most_missing=own["most_missing"])
    section.state_words += (taps + 1) * signals * (width + 1)
    section.operations += (3 * taps + 1) * signals * (width + 1) * stage.rate_out
    return math.ceil(phases / math.floor(spacing))


def _add_biquads(section: Section, sections: Array, columns: int, rate: float) -> None:
    steady = sections[:, :3].sum(axis=1) / sections[:, 3:].sum(axis=1)
    section.ints(sections=len(sections))
    section.floats(coefficients=np.column_stack([sections[:, :3], sections[:, 4:], steady]))
    section.state_words += 4 * len(sections) * columns
    section.operations += 9 * len(sections) * columns * rate


def _add_band_pass(section: Section, stage: BandPass, columns: int) -> None:
    (sections,) = described(stage)["sections"]
    _add_biquads(section, sections, columns, stage.rate)


def _add_bad_channels(section: Section, stage: BadChannelDetector) -> None:
    own, rate = described(stage), stage.rate
    count = len(judged := np.flatnonzero(~own["bad"]))
    section.ints(count=count, judged=judged, still_samples=own["still_samples"])
    section.floats(faint=own["faint"], noisy=own["noisy"], at_once=own["at_once"])
    quantile = Fraction(own["quantile"]).limit_denominator(1000)
    section.ints(quantile_denominator=quantile.denominator, quantile_numerator=quantile.numerator)
    section.ints(has_sizes="sizes" in own)
    if "sizes" in own:
        section.floats(sizes=own["sizes"][:, judged], same_gain=own["same_gain"])
        section.ints(unit_count=len(own["units"]))
        section.floats(units=own["units"])
        section.ints(settled_samples=math.ceil(own["settled"] * rate))
    _add_biquads(section, butterworth((own["swing_above"], math.inf), 1, rate), count, rate)
    section.running_mean("means", forgetting(own["seconds"], rate), 1, 2 * count)
    section.state_words += 6 * count + len(own["bad"])
    section.operations += 11 * count * rate


def _add_interpolation(section: Section, stage: InterpolateBads, channels: int) -> None:
    section.floats(precision=described(stage)["precision"][0])
    section.state_words += 2 * channels + channels * (channels + 1) // 2


def _add_blinks(section: Section, stage: RemoveBlinks | None, channels: int) -> None:
    section.ints(enabled=bool(stage))
    if stage:
        own = described(stage)
        section.floats(outlier=own["outlier"], excess=own["excess"])
        section.running_mean("usual", forgetting(own["seconds"], stage.rate), 1, 1)
        section.running_mean("pattern", forgetting(own["seconds"], stage.rate), 1, channels)
        section.state_words += 2 * channels
        section.operations += (4 * channels + 12) * channels * stage.rate


def _add_reference(section: Section, stage: Rereference, channels: int) -> None:
    """Add the distinct means that are subtracted, which show in the stage's impulse responses."""
    subtracted = (np.eye(channels) - stage(np.eye(channels))).T.round(12)
    weights, chosen = np.unique(subtracted, axis=0, return_inverse=True)
    section.ints(count=len(weights))
    section.floats(weights=weights)
    section.ints(chosen=chosen.ravel())
    section.operations += (2 * len(weights) + 1) * channels * stage.rate


def _add_centre(section: Section, stage: RemoveRunningMean | None, channels: int) -> None:
    section.ints(enabled=bool(stage))
    if stage:
        section.running_mean(
            "mean", forgetting(described(stage)["seconds"], stage.rate), 1, channels
        )
        section.operations += 4 * channels * stage.rate


def _add_normalise(section: Section, stage: Normalise | None, signals: int, columns: int) -> None:
    section.ints(enabled=bool(stage))
    if stage:
        own = described(stage)
        section.ints(pooled=own["pooled"])
        section.floats(factor=own["factor"], clip=own["clip"])
        forget = forgetting(own["seconds"], stage.rate)
        section.running_mean("spread", forget, signals, 1 if own["pooled"] else columns)
        section.state_words += columns
        section.operations += (3 if own["pooled"] else 5) * signals * columns * stage.rate


def _add_onsets(section: Section, stage: Onsets | None, talkers: int, width: int) -> None:
    section.ints(enabled=bool(stage))
    if not stage:
        return
    own, rate = described(stage), stage.rate
    section.floats(lift=own["lift"], loudest=own["loudest"])
    section.floats(adaptation=forgetting(own["adaptation_seconds"], rate))
    section.floats(adaptation_floor=own["adaptation_floor"], log_floor=own["log_floor"])
    section.running_mean("means", forgetting(own["seconds"], rate), talkers, 2 * width)
    section.ints(has_active_level=own["active_level"])
    if own["active_level"]:
        section.floats(of_active=own["of_active"])
        section.ints(settling_samples=round(own["settling_seconds"] * rate))
        section.running_mean("activity", forgetting(own["activity_seconds"], rate), talkers, 1)
        section.running_mean("active_means", forgetting(own["seconds"], rate), talkers, 2 * width)
    section.state_words += talkers * (width + 4) + 2 * width
    section.operations += 40 * talkers * width * rate
