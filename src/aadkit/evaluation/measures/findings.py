"""Sentences on leakage between training and test, and on what else could flatter a result."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from aadkit.core.display import first_few
from aadkit.evaluation.design import Design, FitEntry, FoldEntry, TrialEntry
from aadkit.evaluation.measures.control_findings import on_controls
from aadkit.evaluation.measures.signal_findings import NOTE, WARNING, Finding, on_signal
from aadkit.evaluation.naming import Names
from aadkit.models.diagnosis import diagnose
from aadkit.pipeline.protocols import AUTO, PROTOCOLS
from aadkit.pipeline.sharing import split_members

_PREDICTABLE = 0.85
_NEAR_CHANCE = 0.05
_MIN_TRIALS = 4  # trials from which a pattern counts as one


def findings(
    design: Design,
    summary: pd.DataFrame,
    controls: pd.DataFrame,
    windows: pd.DataFrame,
    recorded: Mapping[str, pd.DataFrame],
) -> pd.DataFrame:
    """Return the table of findings, with the warnings first.

    A note only says what kind of claim the result supports.

    Parameters
    ----------
    design
        The trials, fits and folds.
    summary, controls, windows
        The result tables of those names.
    recorded
        The tables from the folds' records, of which "offsets" and "training" are read.
    """
    names = Names(design, summary)
    found = [*on_controls(design, controls, names), *_fixed_switch_time(design.trials)]
    found += _looking_ahead(summary, names)
    found += [*on_signal(design, windows, recorded["offsets"]), *_at_chance(design, summary)]
    found += [Finding(WARNING, "design", caution) for caution in design.cautions]
    found += [Finding(WARNING, "tracker", remark) for remark in design.remarks]
    found += [
        *_networks(recorded["training"], names),
        *(Finding(NOTE, "tracker", said) for said in design.advice),
    ]
    for fit in design.fits:
        found += _shared_eeg(design, fit)
        if fit.reads_speech:
            found += [*_shared_audio(design, fit), *_shared_speakers(design, fit)]
            found += _fixed_roles(design, fit)
        found += _shared_listeners(design, fit)
    table = pd.DataFrame(list(dict.fromkeys(found)), columns=Finding._fields)
    return table.sort_values("level", ascending=False, kind="stable", ignore_index=True)


def _networks(training: pd.DataFrame, names: Names) -> Iterator[Finding]:
    for row in training.itertuples():
        if fault := diagnose(row.training_accuracy, row.test_accuracy):
            yield Finding(WARNING, "learning", f'"{names(row.fit)}" {fault}')
    if ours := [names(row.fit) for row in training.itertuples() if row.training != "as published"]:
        yield Finding(
            level=NOTE,
            kind="training",
            finding=(
                f"These were trained in aadkit's way for minutes of data, not as published: "
                f"{'; '.join(ours)}. --published gives the papers' sizes and training."
            ),
        )


def _at_chance(design: Design, summary: pd.DataFrame) -> Iterator[Finding]:
    if summary["accuracy"].max() < design.chance + _NEAR_CHANCE:
        causes = (
            "a timing offset and a wrong sampling rate, so try `aadkit inspect --alignment`"
            if any(fit.reads_speech for fit in design.fits)
            else "talkers who do not keep their places, and a cap that misses the back of the head"
        )
        said = "No method is far above chance; besides too little training, the usual causes are"
        yield Finding(NOTE, "at chance", f"{said} {causes}.")


def _overlap(
    trials: Sequence[TrialEntry],
    folds: Sequence[FoldEntry],
    content: Callable[[TrialEntry], Iterable[object]],
) -> float:
    """Return the share of test trials that have some of this content in their fold's training."""
    held = [set(content(trial)) for trial in trials]
    shared = []
    for fold in folds:
        trained = set().union(*(held[i] for i in fold.seen))
        shared += [bool(held[i] & trained) for i in fold.test]
    return float(np.mean(shared))


def _under(fit: FitEntry) -> str:
    if fit.protocol == AUTO:
        return "In the default split"
    return f"Under {fit.protocol}" if fit.protocol in PROTOCOLS else f"With the {fit.protocol}"


def _for_new_audio(design: Design, fit: FitEntry) -> str:
    """Say which protocol would test a fit on new audio, if any would do better than its own."""
    if fit.saved:
        return "a claim on new audio needs recordings with other sound"
    for other in (AUTO, "loao") if fit.knows_listeners else ("losao",):
        if other != fit.protocol and design.protocols.get(other, 1.0) < design.heard(fit):
            return f"{'the default split' if other == AUTO else f'protocol {other}'} avoids that"
    return "no split of these trials avoids that, so a claim on new audio needs other recordings"


def _shared_eeg(design: Design, fit: FitEntry) -> Iterator[Finding]:
    if share := _overlap(design.trials, fit.folds, lambda trial: trial.eeg_marks):
        yield Finding(
            level=WARNING,
            kind="shared EEG",
            finding=(
                f"{_under(fit)}, {share:.0%} of test trials have EEG samples that are also in "
                "their training trials; check the columns eeg, occurrence, eeg_start and duration "
                "in the rows that `aadkit inspect` names, and evaluate again."
            ),
        )


def _shared_audio(design: Design, fit: FitEntry) -> Iterator[Finding]:
    if share := design.heard(fit):
        yield Finding(
            level=WARNING,
            kind="shared audio",
            finding=(
                f"{_under(fit)}, {share:.0%} of test trials share audio with their training "
                f"trials, which a model can memorise; {_for_new_audio(design, fit)}."
            ),
        )


def _shared_speakers(design: Design, fit: FitEntry) -> Iterator[Finding]:
    other = "lospo" if fit.knows_listeners else "losso"
    if share := _overlap(design.trials, fit.folds, lambda trial: split_members(trial.speakers)):
        said = f"{_under(fit)}, {share:.0%} of test trials have speakers who were heard in training"
        remedy = f"; protocol {other} tests new voices" if other in design.protocols else ""
        yield Finding(NOTE, "shared speakers", f"{said}{remedy}.")


def _shared_listeners(design: Design, fit: FitEntry) -> Iterator[Finding]:
    new = list(dict.fromkeys(fold.subject for fold in fit.folds if not fold.known_listener))
    if new and fit.protocol not in PROTOCOLS and not fit.unchecked:
        said = f"{_under(fit)}, the model was trained on other listeners than {first_few(new)}"
        yield Finding(NOTE, "new listeners", f"{said}, so the result is for someone uncalibrated.")
    if fit.knows_listeners:
        said = (
            f"{_under(fit)}, training and test share their listener, so the result is for someone "
            "who has been calibrated"
        )
        remedy = (
            "; protocol loso tests new listeners"
            if "loso" in design.protocols and not fit.saved
            else ""
        )
        yield Finding(NOTE, "shared listeners", f"{said}{remedy}.")


def _fixed_roles(design: Design, fit: FitEntry) -> Iterator[Finding]:
    """Warn if the label can be predicted by picking the sound that training mostly attends."""
    trials = design.trials
    seconds = [t.attention.seconds(t.duration, t.talkers) for t in trials]
    shares = [own / own.sum() if own.any() else None for own in seconds]
    right, tested = [], 0
    for fold in (fold for fold in fit.folds if fold.repeat == 1):
        history = defaultdict(list)
        for i in fold.seen:
            if (share := shares[i]) is not None:
                for key, value in zip(trials[i].streams, share, strict=True):
                    history[key].append(value)
        for i in fold.test:
            if (share := shares[i]) is not None:
                tested += 1
                usual = [np.mean(history.get(key, 1 / len(share))) for key in trials[i].streams]
                if np.ptp(usual) > 0.25:
                    right.append(share[np.argmax(usual)])
    if len(right) >= max(_MIN_TRIALS, tested / 2) and np.mean(right) > _PREDICTABLE:
        yield Finding(
            level=WARNING,
            kind="fixed roles",
            finding=(
                f"{_under(fit)}, a sound is nearly always attended or always ignored, so "
                f"recognising it gives {np.mean(right):.0%} without any EEG; "
                f"{_for_new_audio(design, fit)}."
            ),
        )


def _fixed_switch_time(trials: Sequence[TrialEntry]) -> Iterator[Finding]:
    switches = [trial.attention.switches(trial.duration) for trial in trials]
    firsts = np.array([times[0] for times in switches if times])
    if len(firsts) >= _MIN_TRIALS:
        usual = np.median(firsts)
        share = np.mean(np.abs(firsts - usual) <= max(0.5, 0.03 * usual))
        if share >= 0.8:
            yield Finding(
                level=WARNING,
                kind="fixed switch time",
                finding=(
                    f"{share:.0%} of the trials with a switch have it at about {usual:.3g} s, so a "
                    "clock can stand in for a tracker; no protocol avoids that, so compare with "
                    "the clock baseline and vary the time in new recordings."
                ),
            )


def _looking_ahead(methods: pd.DataFrame, names: Names) -> Iterator[Finding]:
    if ahead := [f'"{names(name)}"' for name in methods.loc[methods["lookahead"] > 0, "method"]]:
        listed = first_few(ahead, 3)
        yield Finding(
            level=WARNING,
            kind="look-ahead",
            finding=(
                f"These use later samples, which a hearing aid does not have: {listed}; a causal "
                "tracker with the default front end avoids that."
            ),
        )
