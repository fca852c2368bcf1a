"""The outputs of the pipeline: a model's Evidence, and a tracker's Decisions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from aadkit.core.arguments import as_list, expect
from aadkit.core.attention import UNKNOWN, Array
from aadkit.core.display import counted, html_card
from aadkit.core.errors import InputError
from aadkit.core.ties import hits

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Evidence:
    """A model's score for each talker in each window of one trial.

    Attributes
    ----------
    time : (window,)
        The end of each window in seconds.
    scores : (window, talker)
        Higher for the talker who is more likely attended, and 0 where there is no evidence.
    valid : (window,)
        False where a gap or a fault leaves no evidence.
    attended : (window,)
        The true talker, counted from 0, or −1 where that is unknown.
    window, hop
        The length of a window and the step between two, in seconds.
    scores_are_logits
        True for a network's output, and false for correlations and the like.
    switch_rate
        The switches per second, where CRF training learned that.
    embedding : (window, dimension) or None
        The EEG's features pooled over each window, where the model has any.
    subject, trial
        The names of the listener and of the trial.
    shifted : (window, delay, talker) or None
        The scores if the EEG were late by each of ``delays``, from a model for which unrelated EEG
        scores 0 on average.
    delay_step
        The seconds between two of those delays.
    delay_scatter
        The seconds by which the timing of the model's training recordings differed.
    """

    time: Array
    scores: Array
    valid: Array
    attended: Array
    window: float = 1.0
    hop: float = 1.0
    scores_are_logits: bool = False
    switch_rate: float | None = None
    embedding: Array | None = None
    subject: str = "1"
    trial: str = "1"
    shifted: Array | None = None
    delay_step: float = 0.0
    delay_scatter: float = 0.0

    def __post_init__(self) -> None:
        _check_series(self, "scores")
        for name in ("window", "hop"):
            expect(name, getattr(self, name), (float, Real), "seconds, as a number")

    @property
    def logits(self) -> Array:
        """The (window, talker) scores as logits.

        Other scores are doubled, which for two talkers gives the paper's logits of ± their
        difference.
        """
        return self.scores.astype(np.float64) * (1.0 if self.scores_are_logits else 2.0)

    @property
    def talkers(self) -> int:
        """The number of candidate talkers."""
        return int(self.scores.shape[1])

    @property
    def delays(self) -> Array:
        """The (delay,) seconds of ``shifted``, around 0. Positive is EEG later than in training."""
        reach = 0 if self.shifted is None else self.shifted.shape[1] // 2
        return self.delay_step * np.arange(-reach, reach + 1)

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: slice) -> "Evidence":
        return replace(
            self,
            time=self.time[rows],
            scores=self.scores[rows],
            valid=self.valid[rows],
            attended=self.attended[rows],
            embedding=None if self.embedding is None else self.embedding[rows],
            shifted=None if self.shifted is None else self.shifted[rows],
        )

    @classmethod
    def join(cls, parts: Sequence["Evidence"]) -> "Evidence":
        """Concatenate the evidence for successive windows of one trial. There is at least one."""
        parts = [part for part in parts if len(part)] or parts[:1]
        names = ("time", "scores", "valid", "attended", "embedding", "shifted")
        series = {name: [getattr(part, name) for part in parts] for name in names}
        joined = {name: np.concatenate(s) for name, s in series.items() if s[0] is not None}
        return replace(parts[0], **cast(dict[str, Any], joined))

    def to_frame(self) -> pd.DataFrame:
        """Return the table that ``aadkit track`` reads, in which talkers count from 1.

        Scores are empty where there is no evidence, and so is ``attended`` where it is unknown.
        """
        scores = np.where(self.valid[:, None], self.scores, np.nan)
        attended = pd.Series(self.attended, dtype="Int64")
        return pd.DataFrame(
            {
                "subject": self.subject,
                "trial": self.trial,
                "time": self.time,
                **{f"score_{k}": column for k, column in enumerate(scores.T, 1)},
                "valid": self.valid.astype(int),
                "attended": attended.mask(attended == UNKNOWN) + 1,
            }
        )

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Draw each talker's score over time, above a strip in the attended talker's colour."""
        from aadkit.plots import series
        from aadkit.plots.drawing import in_style

        return in_style(series.evidence, self, ax=ax)

    def __repr__(self) -> str:
        return _brief(self, self.talkers)

    def _repr_html_(self) -> str:
        facts = _facts(self, self.talkers)
        facts["Window"] = f"{float(self.window):g} s, every {float(self.hop):g} s"
        if (known := self.valid.astype(bool) & (np.asarray(self.attended) != UNKNOWN)).any():
            right = hits(self.scores, np.asarray(self.attended))[known].mean()
            facts["Attended talker scores highest"] = f"in {100 * right:.1f} % of windows"
        return html_card("Evidence", facts)


@dataclass(frozen=True, eq=False, repr=False)
class Decisions:
    """A tracker's belief about the attended talker in each window of one trial.

    Attributes
    ----------
    time : (window,)
        The end of each window in seconds.
    probabilities : (window, talker)
        The probability that each talker is attended. Each row sums to 1.
    valid : (window,)
        False where the window gave no evidence.
    lookahead
        How many seconds after ``time`` a decision depends on; 0 is causal.
    extras
        Further (window,) series that the tracker reports. The default decoder's are ``nobody``, the
        probability that the EEG follows no talker, and ``delay`` with its ``delay_error``, the
        seconds by which the EEG is late.
    subject, trial
        The names of the listener and of the trial.
    """

    time: Array
    probabilities: Array
    valid: Array
    lookahead: float = 0.0
    extras: Mapping[str, Array] = field(default_factory=dict)
    subject: str = "1"
    trial: str = "1"

    def __post_init__(self) -> None:
        _check_series(self, "probabilities")

    @classmethod
    def join(cls, parts: Sequence["Decisions"]) -> "Decisions":
        """Concatenate the decisions that a stream returned, one part after the other."""
        parts = list[Decisions](as_list("parts", parts, "a list of Decisions"))
        if not parts or not all(isinstance(part, Decisions) for part in parts):
            raise InputError("Give a list of at least one Decisions, as a stream returns them.")
        return replace(
            parts[0],
            time=np.concatenate([part.time for part in parts]),
            probabilities=np.concatenate([part.probabilities for part in parts]),
            valid=np.concatenate([part.valid for part in parts]),
            extras={k: np.concatenate([part.extras[k] for part in parts]) for k in parts[0].extras},
        )

    @property
    def decoded(self) -> Array:
        """The (window,) most probable talker, counted from 0; of several that tie, the first."""
        return np.asarray(self.probabilities.argmax(axis=1))

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: slice) -> "Decisions":
        return replace(
            self,
            time=self.time[rows],
            probabilities=self.probabilities[rows],
            valid=self.valid[rows],
            extras={name: series[rows] for name, series in self.extras.items()},
        )

    def to_frame(self) -> pd.DataFrame:
        """Return the table that ``aadkit decode`` writes, in which talkers count from 1."""
        return pd.DataFrame(
            {
                "subject": self.subject,
                "trial": self.trial,
                "time": self.time,
                "decoded": self.decoded + 1,
                **{f"p_{k}": column for k, column in enumerate(self.probabilities.T, 1)},
                "valid": self.valid.astype(int),
                "lookahead": self.lookahead,
                **self.extras,
            }
        )

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Draw each talker's probability over time."""
        from aadkit.plots import series
        from aadkit.plots.drawing import in_style

        return in_style(series.decisions, self, ax=ax)

    def __repr__(self) -> str:
        return _brief(self, self.probabilities.shape[1])

    def _repr_html_(self) -> str:
        facts = _facts(self, self.probabilities.shape[1])
        if len(self):
            shares = np.bincount(self.decoded, minlength=self.probabilities.shape[1]) / len(self)
            facts["Decoded"] = ", ".join(
                f"talker {k} in {100 * share:.0f} %" for k, share in enumerate(shares, 1)
            )
            facts["Changes of talker"] = np.count_nonzero(np.diff(self.decoded))
        ahead = f"{self.lookahead:g} s" if np.isfinite(self.lookahead) else "the whole trial"
        facts["Looks ahead"] = ahead if self.lookahead else "no"
        if self.extras:
            facts["Extras"] = ", ".join(self.extras)
        return html_card("Decisions", facts)


def _span(windows: Evidence | Decisions) -> str:
    times = f" at {windows.time[0]:g} to {windows.time[-1]:g} s" if len(windows) else ""
    return counted(len(windows), "window") + times


def _brief(windows: Evidence | Decisions, talkers: int) -> str:
    name = f"{type(windows).__name__} of {windows.subject}, trial {windows.trial}"
    return f"<{name}: {talkers} talkers, {_span(windows)}>"


def _facts(windows: Evidence | Decisions, talkers: int) -> dict[str, object]:
    gaps = len(windows) - np.count_nonzero(windows.valid)
    return {
        "Listener": windows.subject,
        "Trial": windows.trial,
        "Talkers": talkers,
        "Length": _span(windows) + (f", {gaps} without evidence" if gaps else ""),
    }


def _check_series(windows: Evidence | Decisions, table: str) -> None:
    """Make arrays of ``time``, ``valid`` and the (window, talker) table, if they are such."""
    fields, fits = vars(windows), True
    for name, axes in ((table, 2), ("time", 1), ("valid", 1)):
        try:
            fields[name] = array = np.asarray(fields[name])
            fits = fits and array.ndim == axes and array.dtype.kind in "fiub"
        except ValueError:  # NumPy's answer to rows of several lengths
            fits = False
    if fits:
        return
    raise InputError(
        f"{type(windows).__name__} takes numbers: {table} as (window, talker), and time and valid "
        "as (window,)."
    )


def stack_decisions(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate trials' tables of decisions, with the columns in the widest one's order."""
    return pd.concat(frames)[max(frames, key=lambda frame: frame.shape[1]).columns]
