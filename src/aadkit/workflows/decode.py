"""Decodes many trials with one decoder, and scores those that have labels and are new to it."""

import math
from os import PathLike
from typing import NamedTuple

import pandas as pd

from aadkit.core.display import counted, first_few
from aadkit.core.errors import InputError, error_context
from aadkit.core.evidence import Decisions, stack_decisions
from aadkit.core.progress import log, with_progress
from aadkit.core.study import Study
from aadkit.core.ties import credit
from aadkit.core.trial import Trial
from aadkit.frontend.facts import TrialFacts
from aadkit.io.eeg.channel_types import listed
from aadkit.pipeline.decoder import Decoder
from aadkit.workflows.opening import Data, as_decoder, as_study


class Decoded(NamedTuple):
    """What ``aadkit.decode`` returns.

    Attributes
    ----------
    decisions
        A row for each window, as ``aadkit decode`` writes it.
    accuracy
        The share of labelled windows that are right, as a mean over listeners. Trials that the
        decoder was fitted on do not count. It is NaN if nothing is left.
    remarks
        Sentences on that accuracy, and on whose trials these are.
    """

    decisions: pd.DataFrame
    accuracy: float
    remarks: list[str]


def decode(decoder: Decoder | str | PathLike[str], trials: Data, *, adapt: bool = False) -> Decoded:
    """Decode trials with a fitted decoder. They need no labels.

    Parameters
    ----------
    decoder
        A fitted decoder, or its file.
    trials
        The trials, or what ``aadkit.load`` takes.
    adapt
        Whether each listener gets a copy that keeps learning from its decisions, without labels.
    """
    fitted, study = as_decoder(decoder), as_study(trials)
    own = {name: fitted.adapting() if adapt else fitted for name in study.subjects}
    frames, scores, left_out = [], [], dict[str, str]()
    for trial in with_progress(study, "Decoding trials"):
        left_out |= trial.left_out
        with error_context(study.source):
            decisions = own[trial.subject].decode(trial)
        frames.append(decisions.to_frame())
        scores += _score(fitted, trial, decisions)
    if not frames or (table := stack_decisions(frames)).empty:
        raise InputError(
            f"{study.source}: no trial is as long as one window. Check the sampling rates."
        )
    if left_out:
        log.warning("These channels are left out: %s.", listed(left_out))
    _warn_of(fitted, study, table)
    accuracy, remarks = _accuracy(fitted, pd.DataFrame(scores))
    return Decoded(table, accuracy, [*remarks, *_on_listeners(fitted, study)])


def _score(decoder: Decoder, trial: Trial, decisions: Decisions) -> list[dict[str, object]]:
    """Return a list of one row with a trial's counts, which is empty if it has no labels."""
    window, talkers = decoder.parts.scorer.settings.window, decisions.probabilities.shape[1]
    members = trial.attention.members(decisions.time, window, talkers)
    if not (labelled := int(members.any(axis=1).sum())):
        return []
    facts, before = TrialFacts.of(trial), decoder.parts.provenance
    row = {
        "subject": trial.subject,
        "right": credit(decisions.probabilities)[members].sum(),
        "windows": labelled,
        "chance": facts.chance if facts.talkers == talkers else 1 / talkers,
        "trained_on": before.includes(facts.eeg_hashes),
        "heard": bool(decoder.inputs.features) and before.has_heard(facts),
    }
    return [row]


def _accuracy(decoder: Decoder, scores: pd.DataFrame) -> tuple[float, list[str]]:
    if scores.empty:
        return math.nan, []
    new, accuracy, said = scores[~scores["trained_on"]], math.nan, []
    if len(new):
        sums = new.groupby("subject")[["right", "windows"]].sum()
        accuracy = float((sums["right"] / sums["windows"]).mean())
        mean = f", as a mean over {len(sums)} listeners" * (len(sums) > 1)
        said.append(
            f"Accuracy: {100 * accuracy:.1f} % of {new['windows'].sum()} labelled windows{mean}, "
            f"where chance is {100 * new['chance'].mean():.0f} %."
        )
    if heard := int(new["heard"].sum()):
        said.append(f"The audio of {counted(heard, 'trial')} was heard in training.")
    if seen := len(scores) - len(new):
        said.append(
            f"The decoder was trained on {counted(seen, 'trial')} of these, where it would be "
            "right even without a response. They count in no accuracy."
        )
    if not decoder.parts.provenance.complete:
        said.append(
            "Whether it was trained on these trials is unchecked, since its file does not say. If "
            "it was, the accuracy is too high."
        )
    return accuracy, said


def _on_listeners(decoder: Decoder, study: Study) -> list[str]:
    before = decoder.parts.provenance
    if not (before.complete and (new := [s for s in study.subjects if not before.knows(s)])):
        return []
    return [
        f"The trials of {first_few(new)} are another listener's: the decoder was fitted on "
        "nobody of that name. One that is fitted on their own EEG is usually more accurate."
    ]


def _warn_of(decoder: Decoder, study: Study, table: pd.DataFrame) -> None:
    if decoder.lookahead:
        log.warning("This decoder looks ahead: its decisions are not causal.")
    if faulty := int((table["valid"] == 0).sum()):
        log.warning(
            "%d windows had gaps or too few working electrodes, and gave no evidence.", faulty
        )
    if "delay" not in table and decoder.parts.scorer.model.separable:
        for name in study.subjects:
            if (delay := decoder.delay(study.select([name]))).clear:
                said = "Subject %s: %s, against the decoder's training. Add %+.3f s to eeg_start."
                log.warning(said, name, delay, delay.seconds)
