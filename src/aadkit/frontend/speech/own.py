"""A user's function or stage as a speech feature, and the checks that it does what it says."""

import math
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np

from aadkit.core import limits
from aadkit.core.arguments import refuse
from aadkit.core.attention import Array
from aadkit.core.errors import InputError, error_context
from aadkit.frontend.speech import FEATURES
from aadkit.frontend.speech.feature import Feature, StreamFormat, all_settings, with_eeg_filters
from aadkit.frontend.stage import Stage

_PROBE_SECONDS, _REPEATS = 4.0, 5
# An output may be longer or shorter than its input by a frame's reach, and drift no further.
_SLACK_SECONDS, _DRIFT_SECONDS = 0.25, 0.02


def choose_feature(given: Any) -> tuple[str, Feature]:
    """Return the name to store and the feature, for a name, an import, a function or a stage."""
    name, part = "", given
    if isinstance(given, str):
        name, part, options = FEATURES.find(given)
        if options:
            raise InputError(f"The speech feature {name} takes no options. Leave them out.")
    feature = part if isinstance(part, Feature) else _OwnFeature(part).feature()
    return name if name in FEATURES else feature.name, feature


def stored_feature(name: str, given: Any = None) -> Feature:
    """Return the feature that a file names. Its code is registered or given, never imported."""
    if name in FEATURES:
        return choose_feature(name)[1]
    if given is None:
        raise InputError(
            f"Its speech feature, {name.removeprefix('custom ')}, is your own, and a model file "
            "holds no code. Give it again: Decoder.load(path, speech=...), or --speech module:name."
        )
    found, feature = choose_feature(given)
    if found != name and name.startswith("custom "):
        raise InputError(
            f"Its speech feature is {name}, not {found}. Give the one it was fitted on."
        )
    return replace(feature, name=name)


@dataclass(frozen=True)
class _Output:
    rate: float
    columns: int


@dataclass(eq=False)
class _OwnFeature:
    """Tries the user's code on noise, once for each kind of stream, to learn what it gives."""

    code: Any
    _outputs: dict[tuple[float, int], _Output] = field(default_factory=dict)
    # Nothing can tell whether a user's code has changed, so another run never reuses its output.
    _token: str = field(default_factory=lambda: uuid.uuid4().hex)

    def __post_init__(self) -> None:
        self._is_stage = isinstance(self.code, type) and issubclass(self.code, Stage)
        if not self._is_stage and (isinstance(self.code, type | Stage) or not callable(self.code)):
            takes = "a name, a function of (sound, rate), or a subclass of aadkit.Stage itself"
            refuse("speech", self.code, takes)
        self.name: str = getattr(self.code, "__name__", type(self.code).__name__)
        self.lookahead = getattr(self.code, "lookahead", math.inf)
        if not (isinstance(self.lookahead, Real) and float(self.lookahead) >= 0):
            refuse(f"{self.name}.lookahead", self.lookahead, "seconds, or 0 if it is causal")

    def feature(self) -> Feature:
        return Feature(
            lambda source: with_eeg_filters(
                source, self._start(source, self._output(source).columns)
            ),
            lookahead=float(self.lookahead),
            depends_on=lambda source: (self._token, *all_settings(source)),
            lowest_rate=lambda source: self._output(source).rate,
            name=f"custom {self.name}",
        )

    def _start(self, source: StreamFormat, columns: int | None) -> Stage:
        if self._is_stage:
            return _Checked(self.code(source.rate), self.name, columns)
        rate_out = self._output(source).rate if columns else source.rate
        return _Checked(_Whole(self.code, source.rate, rate_out), self.name, columns)

    def _output(self, source: StreamFormat) -> _Output:
        kind = (source.rate, source.columns)
        if kind not in self._outputs:
            shape = (round(_PROBE_SECONDS * source.rate), source.columns)
            noise = 0.1 * np.random.default_rng(0).standard_normal(shape)
            noise = noise if source.audio else np.abs(noise)
            stage = self._start(source, None)
            output = stage(noise.copy())
            with error_context(f"The speech feature {self.name}"):
                limits.check("columns", output.shape[1], limits.FEATURES, "Give fewer.")
                self._check_claims(source, noise, output, stage)
            self._outputs[kind] = _Output(stage.rate_out, output.shape[1])
        return self._outputs[kind]

    def _check_claims(
        self, source: StreamFormat, noise: Array, output: Array, stage: Stage
    ) -> None:
        def same(first: Array, second: Array) -> bool:
            size = 1e-4 * np.abs(np.nan_to_num(first)).max(initial=0)
            return first.shape == second.shape and np.allclose(first, second, 0, size, True)

        half = len(noise) // 2
        # An output is first used one sample after its time, at its own or the working rate.
        grace = 1 / max(stage.rate_out, source.settings.rate)
        settled = np.arange(len(output)) / stage.rate_out + grace + self.lookahead
        early = settled <= half / source.rate - 1e-9
        if not np.isfinite(output).all(axis=1).any():
            raise InputError("it gives only NaN or infinity. Look for a logarithm of 0 or less.")
        longer = self._start(source, None)(np.tile(noise, (_REPEATS, 1)))
        drift = (len(longer) - len(output)) / stage.rate_out - (_REPEATS - 1) * len(
            noise
        ) / source.rate
        if abs(drift) > _DRIFT_SECONDS + 1 / stage.rate_out:
            raise InputError(
                f"at {stage.rate_out:g} Hz its output drifts from the sound by {abs(drift):.2f} s "
                f"in {(_REPEATS - 1) * _PROBE_SECONDS:g} s. Give its exact rate, such as rate / "
                "step."
            )
        changed = self._start(source, None)(np.concatenate([noise[:half], 3 * noise[half:][::-1]]))
        if len(changed) == len(output) and not same(output[early], changed[early]):
            raise InputError(
                f"it has lookahead = {self.lookahead:g}, yet its output depends on later sound. "
                "Use only past samples, or leave lookahead out, so that results are marked."
            )
        if not stage.why_not_streamable:
            chunked = self._start(source, None)
            parts = [chunked(part) for part in np.split(noise.copy(), [half // 3 + 1, half + 2])]
            if not same(output, np.concatenate(parts)):
                raise InputError(
                    "its output depends on the size of the chunks. Keep its state from one call "
                    "to the next, or give it as a function, which gets the whole sound."
                )


class _Whole(Stage):
    """Wraps a user's function of the whole sound, which may return features with their own rate."""

    why_not_streamable = (
        "its speech feature is a function of the whole sound, so make that an aadkit.Stage"
    )

    def __init__(self, function: Callable[..., Any], rate: float, rate_out: float) -> None:
        self.rate, self.rate_out, self._function = rate, rate_out, function

    def __call__(self, chunk: Array) -> Any:
        output = self._function(chunk[:, 0] if chunk.shape[1] == 1 else chunk, self.rate)
        if isinstance(output, tuple) and len(output) == 2:
            output, self.rate_out = output
        return output

    def describe(self) -> dict[str, Any]:
        return {"stage": "function", "rule": self._function.__doc__ or ""}


class _Checked(Stage):
    """Wraps a user's stage, and refuses it as soon as its output does not fit its input."""

    def __init__(self, stage: Stage, name: str, columns: int | None) -> None:
        if not hasattr(stage, "rate"):
            raise InputError(f"{name}.__init__ must call super().__init__(rate). Add that.")
        self._stage, self._name, self._columns = stage, name, columns
        self.rate, self.rate_out, self.lookahead = stage.rate, stage.rate_out, stage.lookahead
        self._taken = self._given = 0

    @property
    def why_not_streamable(self) -> str:
        return self._stage.why_not_streamable

    def __call__(self, chunk: Array) -> Array:
        if not len(chunk):
            return np.zeros((0, self._columns or 1))
        # The copy keeps code that works in place from changing the user's trial.
        output, self.rate_out = np.asarray(self._stage(chunk.astype(float))), self._stage.rate_out
        output = output[:, None] if output.ndim == 1 else output
        fits = output.ndim == 2 and output.dtype.kind in "fiub" and output.shape[1] > 0
        fits = fits and self._columns in (None, output.shape[1])
        if fits and isinstance(self.rate_out, Real) and 1 <= float(self.rate_out) <= 1e6:
            self._taken, self._given = self._taken + len(chunk), self._given + len(output)
            error = abs(self._taken / self.rate - self._given / self.rate_out)
            if error <= _SLACK_SECONDS + 1 / self.rate_out:
                return output.astype(float)
        raise InputError(
            f"The speech feature {self._name} gave {output.dtype} of shape {output.shape} at "
            f"{self.rate_out} Hz, for {len(chunk) / self.rate:g} s of input. Give numbers as "
            "(time, feature), with their exact rate: a function returns (features, rate), and a "
            "stage sets rate_out."
        )

    def columns(self, given: int) -> int:
        return self._columns or given

    def describe(self) -> dict[str, Any] | None:
        return self._stage.describe()
