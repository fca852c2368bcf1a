"""Reads a whole study, and gathers what it holds and what looks wrong."""

from collections.abc import Iterator, Sequence
from os import PathLike
from typing import NamedTuple

import pandas as pd

from aadkit.analysis import inspection
from aadkit.analysis.alignment import LagSweep, relative_offsets, sweep_lags
from aadkit.frontend.data_warnings import by_talker, separation_rows
from aadkit.frontend.facts import TrialFacts
from aadkit.pipeline.decoder import Decoder
from aadkit.pipeline.fitting import survey
from aadkit.workflows.opening import Data, as_decoder, as_study


class Inspection(NamedTuple):
    """What ``aadkit.inspect`` returns.

    Attributes
    ----------
    title
        A line with the study's source and size.
    listeners
        Each listener's trials, rates and labels, as text.
    remarks, warnings
        Lines on its groups, columns and electrodes, and on what may spoil a result.
    separation
        How well each talker was separated, if any come from a mixture.
    sweep, timing
        The correlation of EEG and speech at each lag, and lines on the timing, as far as they were
        asked for.
    """

    title: str
    listeners: pd.DataFrame
    remarks: list[str]
    warnings: list[str]
    separation: pd.DataFrame
    sweep: LagSweep | None
    timing: list[str]


def inspect(
    trials: Data, *, alignment: bool = False, against: Decoder | str | PathLike[str] | None = None
) -> Inspection:
    """Read every trial, and say what the study holds and what looks wrong with it.

    Parameters
    ----------
    trials
        The trials, or what ``aadkit.load`` takes.
    alignment
        Whether to sweep the lag between sound and EEG, within 3 s.
    against
        A fitted decoder or its file, against whose timing each listener's is measured.
    """
    study, decoder = as_study(trials), None if against is None else as_decoder(against)
    facts = survey(study)
    sweep = sweep_lags(study, facts) if alignment else None
    timing = list(relative_offsets(study, facts)) if alignment else []
    if decoder:
        delays = {name: decoder.delay(study.select([name])) for name in study.subjects}
        timing += [f"{name}, against the decoder: {delay}." for name, delay in delays.items()]
    dataset, minutes = (
        f" ({study.dataset})" * bool(study.dataset),
        sum(t.duration for t in facts) / 60,
    )
    return Inspection(
        title=f"{study.source}{dataset}: {len(study.subjects)} listener(s), {len(facts)} trials, "
        f"{minutes:.1f} minutes",
        listeners=inspection.overview(facts),
        remarks=[
            *inspection.group_counts(facts),
            *inspection.electrode_lines(facts),
            *_on_streams(facts),
        ],
        warnings=inspection.warnings(facts),
        separation=by_talker(pd.DataFrame(separation_rows(facts))),
        sweep=sweep,
        timing=timing,
    )


def _on_streams(facts: Sequence[TrialFacts]) -> Iterator[str]:
    if not any(trial.features for trial in facts):
        yield "There are no streams, so only a model of the EEG alone will do, such as csp"
    if single := sum(trial.talkers == 1 for trial in facts):
        yield f"{single} trials have one talker, so the task there is match against mismatch"
    if balance := inspection.stream_balance(facts):
        yield (
            f"{len(balance)} sounds recur, and are attended {min(balance):.0%} to "
            f"{max(balance):.0%} of the time"
        )
