"""The outputs of the pipeline: a model's Evidence, and a tracker's Decisions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from aadkit.core import turns
from aadkit.core.arguments import as_list, expect
from aadkit.core.attention import UNKNOWN, Array, Attention, written
from aadkit.core.display import counted, html_card
from aadkit.core.errors import InputError
from aadkit.core.ties import credit, hits

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# The fields of Evidence that have a row for each window. Those after the fourth may be None.
SERIES = (
    *("time", "scores", "valid", "attended"),
    *("embedding", "shifted", "speaking", "groups", "members"),
)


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
        The true talker, counted from 0, or −1 where that is unknown. Of an attended conversation
        it is the first talker.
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
    speaking : (window, talker) or None
        The share of the window in which each talker's conversation speaks. With None all speak.
    groups : (window, talker) or None
        The conversations that were found, as in ``Decisions``. The talkers of one have one score.
    members : (window, talker) or None
        True for every attended talker, if any label names a conversation.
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
    speaking: Array | None = None
    groups: Array | None = None
    members: Array | None = None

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
        series = {name: getattr(self, name) for name in SERIES}
        return replace(self, **{name: s[rows] for name, s in series.items() if s is not None})

    @classmethod
    def join(cls, parts: Sequence["Evidence"]) -> "Evidence":
        """Concatenate the evidence for successive windows of one trial. There is at least one."""
        parts = [part for part in parts if len(part)] or parts[:1]
        series = {name: [getattr(part, name) for part in parts] for name in SERIES}
        joined = {name: np.concatenate(s) for name, s in series.items() if s[0] is not None}
        return replace(parts[0], **cast(dict[str, Any], joined))

    def labelled(self, attention: Attention) -> "Evidence":
        """Return the evidence with a trial's labels."""
        members = None
        if attention.has_conversations:
            members = attention.members(self.time, self.window, self.talkers)
        return replace(self, attended=attention.dominant(self.time, self.window), members=members)

    def labels(self) -> pd.Series:
        """Return the column ``attended`` of a table: numbers, or text if any label is ``1+3``."""
        if self.members is not None:
            return pd.Series([written(np.flatnonzero(row)) or None for row in self.members])
        attended = pd.Series(self.attended, dtype="Int64")
        return attended.mask(attended == UNKNOWN) + 1

    @property
    def contending(self) -> Array:
        """The (window, talker) scores of those who have the turn, with NaN for all others."""
        return turns.contending(self.scores, self.groups)

    def as_one(self, probabilities: Array) -> Array:
        """Prepare (window, talker) probabilities for a comparison with ``attended``."""
        return probabilities if self.members is None else turns.as_one(probabilities, self.members)

    def hits(self, probabilities: Array | None = None) -> Array:
        """Return the (window,) credit for choosing by these probabilities, or by the scores."""
        values = self.contending if probabilities is None else probabilities
        if self.members is not None:
            values = turns.as_one(values, self.members, np.nan)
        return hits(values, np.asarray(self.attended))

    def to_frame(self) -> pd.DataFrame:
        """Return the table that ``aadkit track`` reads, in which talkers count from 1.

        Scores are empty where there is no evidence, and so is ``attended`` where it is unknown.
        """
        scores = np.where(self.valid[:, None], self.scores, np.nan)
        return pd.DataFrame(
            {
                "subject": self.subject,
                "trial": self.trial,
                "time": self.time,
                **{f"score_{k}": column for k, column in enumerate(scores.T, 1)},
                "valid": self.valid.astype(int),
                "attended": self.labels(),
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
            right = self.hits()[known].mean()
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
        The probability that each talker is attended. Each row sums to 1. That of a conversation
        lies on the talker who has the turn.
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
    groups : (window, talker) or None
        For each talker, the index of the one who has the turn in their conversation. So talkers
        with equal entries take turns, and one who is alone has their own index. It is −1 for one
        who has been silent from the start, or for a minute. With None, nobody looked for them.
    """

    time: Array
    probabilities: Array
    valid: Array
    lookahead: float = 0.0
    extras: Mapping[str, Array] = field(default_factory=dict)
    subject: str = "1"
    trial: str = "1"
    groups: Array | None = None

    def __post_init__(self) -> None:
        _check_series(self, "probabilities")

    @classmethod
    def join(cls, parts: Sequence["Decisions"]) -> "Decisions":
        """Concatenate the decisions that a stream returned, one part after the other."""
        parts = list[Decisions](as_list("parts", parts, "a list of Decisions"))
        if not parts or not all(isinstance(part, Decisions) for part in parts):
            raise InputError("Give a list of at least one Decisions, as a stream returns them.")
        groups = [part.groups for part in parts if part.groups is not None]
        return replace(
            parts[0],
            groups=np.concatenate(groups) if len(groups) == len(parts) else None,
            time=np.concatenate([part.time for part in parts]),
            probabilities=np.concatenate([part.probabilities for part in parts]),
            valid=np.concatenate([part.valid for part in parts]),
            extras={k: np.concatenate([part.extras[k] for part in parts]) for k in parts[0].extras},
        )

    @property
    def decoded(self) -> Array:
        """The (window,) most probable talker, counted from 0; of several that tie, the first."""
        return np.asarray(credit(self.probabilities).argmax(axis=1))

    @property
    def group_probabilities(self) -> Array:
        """The (window, talker) probability that each talker's conversation is attended."""
        if self.groups is None:
            return self.probabilities
        return turns.summed(self.probabilities, self.groups)

    @property
    def chance(self) -> Array:
        """The (window,) probability of a conversation by guessing among those that are present."""
        if self.groups is None:
            return np.full(len(self), 1 / self.probabilities.shape[1])
        return np.asarray(1 / turns.has_turn(self.groups).sum(axis=1))

    def conversations(self, window: int = -1) -> list[tuple[int, ...]]:
        """List the talkers of each conversation in one window, without those who are absent."""
        groups = self._groups[window].tolist()
        present = dict.fromkeys(turn for turn in groups if turn != turns.ABSENT)
        return [tuple(k for k, own in enumerate(groups) if own == turn) for turn in present]

    @property
    def _groups(self) -> Array:
        return turns.apart(*self.probabilities.shape) if self.groups is None else self.groups

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: slice | Array) -> "Decisions":
        return replace(
            self,
            time=self.time[rows],
            probabilities=self.probabilities[rows],
            valid=self.valid[rows],
            extras={name: series[rows] for name, series in self.extras.items()},
            groups=None if self.groups is None else self.groups[rows],
        )

    def to_frame(self) -> pd.DataFrame:
        """Return the table that ``aadkit decode`` writes, in which talkers count from 1."""
        groups = () if self.groups is None else self.groups.T.astype(int) + 1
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
                **{f"group_{k}": column for k, column in enumerate(groups, 1)},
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
            if joined := [written(group) for group in self.conversations() if group[1:]]:
                facts["Taking turns at the end"] = ", ".join(joined)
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
