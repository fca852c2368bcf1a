"""Composes ``methods.md`` and ``references.bib``, which describe one run for a paper.

Every sentence comes from the run's design or tables. Those on an analysis are declared by its
section, and those on the data, the models and the splits are here.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from importlib.resources import files

from aadkit.core.display import counted
from aadkit.evaluation.design import Design, FitEntry
from aadkit.evaluation.naming import fit_words, model_words, tracker_words
from aadkit.evaluation.results import Results
from aadkit.models.settings import CLOSED_FORM
from aadkit.report.columns import Shown
from aadkit.report.prose import by_value, joined, of_fits, plain
from aadkit.report.sections import SECTIONS
from aadkit.report.sections.base import Table

FILES = ("methods.md", "references.bib")
_CRF = "[@yashengjiang2026]"
_MODELS = {
    "default": "a low-rank forward model that predicts the whitened EEG from each talker's speech",
    "ridge": "a backward model that reconstructs the speech from the EEG by ridge regression, and "
    "correlates that with each talker [@osullivan2015]",
    "cca": "a regularised canonical correlation analysis of the EEG and each talker's speech",
    "csp": "a linear discriminant on filter-bank common spatial patterns of the EEG alone",
    "escnet": f"a network that correlates learned features of the EEG and of the speech {_CRF}",
    "aadnet": f"a neural network, as it is used by {_CRF[1:-1]}",
    "lstm": f"a recurrent network {_CRF}",
    "attn-gru": f"a recurrent network with self-attention {_CRF}",
    "cnnt": "a convolutional transformer, as it is used by @ding2026",
    "multiband": "a network that stands in for the FCTNet of @ding2026, and is not that network",
}
_TRACKERS = {
    "default": "a hidden Markov model",
    "persistence": "a rule that switches after a run of equal windows",
    "ema": "an exponential moving average",
    "hmm": f"the forward filter of a hidden Markov model {_CRF}",
    "hmm-lag": "a hidden Markov model with fixed-lag smoothing",
    "hmm-offline": f"the forward-backward algorithm of a hidden Markov model {_CRF}",
    "viterbi": "the most probable path of a hidden Markov model",
    "sgad": "a state-guided adaptive average [@ding2026]",
}
_ONSETS = "the envelope in linear, logarithmic and adapted form, each also as onsets"
_SPEECH = {
    "envelope": "its envelope",
    "onsets": f"{_ONSETS}, and by the onsets in three sub-bands",
    "gammatone": "the envelopes of a gammatone filter bank",
    "mel": "a mel spectrogram",
    "wav2vec": "the principal components of a layer of wav2vec 2.0",
}
_REFERENCES = {"average": "re-referenced to the average", "none": "kept in its recorded reference"}


def texts(results: Results, shown: Mapping[str, Shown]) -> dict[str, str]:
    """Return the text of both files by name. ``shown`` are the tables that the results have."""
    design, fits = results.design, results.design.fits
    analyses = (
        sentence
        for section in SECTIONS
        if any(isinstance(item, Table) and item.name in shown for item in section.content)
        for sentence in section.method(results)
    )
    paragraphs = {
        "Data": _on_data(design),
        "Preprocessing": [*_on_frontends(design), *_on_caps(design)],
        "Decoding": [*(s for fit in fits for s in _on_model(fit)), *_on_trackers(results)],
        "Validation": (sentence for fit in fits for sentence in _on_split(design, fit)),
        "Analysis": analyses,
    }
    text = "# Methods\n" + "".join(
        f"\n## {heading}\n\n{' '.join(said)}\n"
        for heading, sentences in paragraphs.items()
        if (said := list(dict.fromkeys(sentences)))
    )
    return dict(zip(FILES, (text, _bibliography(text, design.versions["aadkit"])), strict=True))


def _entries() -> dict[str, str]:
    """Return each of the package's BibTeX entries by its key."""
    entries = files("aadkit.report").joinpath(FILES[1]).read_text("utf-8").strip().split("\n\n")
    return {entry[entry.index("{") + 1 : entry.index(",")]: entry for entry in entries}


def _bibliography(text: str, version: str) -> str:
    own = f"@misc{{aadkit,\n  title = {{aadkit}},\n  note = {{Software, version {version}}}\n}}"
    entries = _entries() | {"aadkit": own}
    cited = dict.fromkeys(re.findall(r"(?<!\\)@([\w-]+)", text))
    return "\n\n".join(entries[key] for key in cited) + "\n"


def _range(numbers: Iterable[float]) -> str:
    low, *_, high = sorted(2 * list(numbers))
    return f"{low:.3g}" if f"{low:.3g}" == f"{high:.3g}" else f"{low:.3g} to {high:.3g}"


def _on_data(design: Design) -> Iterator[str]:
    trials, listeners = design.tested, {trial.subject for trial in design.tested}
    if design.dataset == "simulated":
        yield "The data were simulated, and are not recordings of people."
    elif design.dataset in _entries():
        yield f"The data were from the {design.dataset.upper()} dataset [@{design.dataset}]."
    counts = [len(shares) for subject, shares in design.usable.items() if subject in listeners]
    cap = f", with EEG from {_range(counts)} electrodes" if counts else ""
    yield (
        f"Decoding was tested on {counted(len(trials), 'trial')} of "
        f"{counted(len(listeners), 'listener')}{cap}. A trial lasted "
        f"{_range(round(trial.duration) for trial in trials)} s."
    )
    talkers = _range(trial.talkers for trial in trials)
    if design.one_talker:
        yield (
            f"Each had one talker. The task was to tell the speech that was heard from "
            f"{counted(trials[0].talkers - 1, 'other passage')}, made by shifting the same trial's "
            "sound circularly in time (match against mismatch)."
        )
    else:
        switching = sum(bool(trial.attention.switches(trial.duration)) for trial in trials)
        which = {0: "none", len(trials): "all"}.get(switching, f"{switching} of them")
        yield f"Each had {talkers} talkers, and attention switched in {which}."
    tested = {i for fit in design.fits for i in fit.tested}
    used = {i for fit in design.fits for fold in fit.folds for i in fold.train}
    if trained := [design.trials[i] for i in used - tested]:
        single = [trial.talkers - 1 for trial in trained if trial.mismatched]
        yield (
            f"Training {'also ' * bool(used & tested)}drew on {counted(len(trained), 'trial')} of "
            f"{counted(len({trial.subject for trial in trained}), 'listener')} that were not "
            f"tested ({sum(trial.duration for trial in trained) / 60:.1f} min in all)."
        )
        if single and not design.one_talker:
            yield (
                f"Of those, {len(single)} had one talker, against whom "
                f"{counted(single[0], 'circular shift')} of the same sound competed."
            )
    if design.separation:
        yield "The talkers' sound was separated from recordings of their mixture."
    yield f"The analysis used aadkit {plain(design.versions['aadkit'])} [@aadkit]."


def _on_frontends(design: Design) -> Iterator[str]:
    for (own, references), fits in by_value(design, lambda f: (f.settings.frontend, f.references)):
        band = "into sub-bands" if own.subbands else f"from {own.band[0]:g} to {own.band[1]:g} Hz"
        direction = "forwards and backwards" if own.zero_phase else "causally"
        steps = [
            f"brought to {own.rate:g} Hz",
            f"filtered {direction} {band} (Butterworth, order {own.order})",
        ]
        if ways := [_REFERENCES.get(r, f"re-referenced to {plain(r)}") for r in references]:
            steps.append(" or ".join(ways) + " (by fold)" * (len(ways) > 1))
            steps[-1] += " on each side of the head" * own.each_side
        steps += ["scaled by its running spread"] * (own.scaling != "none")
        said = of_fits(design, fits, f"The EEG was {joined(steps)}.")
        reads_speech = any(fit.reads_speech for fit in fits) and design.streams
        yield f"{said} {_on_speech(design.streams, own.speech)}" if reads_speech else said


def _on_speech(streams: str, feature: str) -> str:
    if streams == "audio" or feature not in _SPEECH:
        return f"Speech was represented by {_SPEECH.get(feature, plain(feature))}."
    if streams == "feature" and feature == "onsets":
        return f"Speech was given as an envelope, and represented by {_ONSETS}."
    return "Speech was given as ready features."


def _on_caps(design: Design) -> Iterator[str]:
    if any(share < 0.99 for shares in design.usable.values() for share in shares.values()):
        yield "Electrodes that failed were interpolated from the others for that time, or left out."
    if "name" in design.caps:
        yield "Electrodes that a test recording lacked were rebuilt by regression on the others."
    if "position" in design.caps:
        yield (
            "Test recordings from another cap were mapped to the decoder's electrodes by spherical "
            "splines [@perrin1989], in MNE-Python [@gramfort2013]."
        )


def _name(fit: FitEntry) -> str:
    return plain(model_words(fit.model))


def _on_model(fit: FitEntry) -> Iterator[str]:
    settings, training = fit.settings, fit.settings.training
    fixed = {k: v for k, v in settings.options.items() if v is not None and k not in fit.search}
    options = plain(", ".join(f"{name} = {value}" for name, value in fixed.items()))
    kind = _MODELS.get(settings.model, "a model of the authors' own")
    yield f'"{_name(fit)}" was {kind}{f" ({options})" if options else ""}.'
    if settings.objective != CLOSED_FORM:
        loss = "cross-entropy"
        if settings.objective == "crf":
            warm_up = f", after {counted(training.warmup_epochs, 'epoch')} of {loss}"
            loss = f"the CRF sequence loss {_CRF}{warm_up if training.warmup_epochs else ''}"
        rate = (
            ""
            if "learning_rate" in fit.search
            else f" at a learning rate of {training.learning_rate:g}"
        )
        length = (
            "" if "epochs" in fit.search else f" for at most {counted(training.epochs, 'epoch')}"
        )
        rivals = "All the speech in a batch competed for each window." if training.negatives else ""
        name = plain(fit_words(fit, "borrowed", "protocol", "window", "electrodes", "minutes"))
        yield f'"{name}" was trained with AdamW{rate}{length}, on {loss}. {rivals}'.strip()
    if fit.borrowed:
        yield f'"{_name(fit)}" started in each fold from a model of the other listeners.'


def _on_trackers(results: Results) -> Iterator[str]:
    summary = results.summary
    windows, hops = (joined(f"{x:g}" for x in sorted(set(summary[c]))) for c in ("window", "hop"))
    yield f"Windows of {windows} s were scored every {hops} s."
    specs = list(dict.fromkeys(summary["tracker"]))
    if "window" in specs:
        yield "Without a tracker, each window was decided by its own scores."
    for spec in (spec for spec in specs if spec != "window"):
        kind = _TRACKERS.get(spec.partition(":")[0], "a tracker of the authors' own")
        yield f'The scores were smoothed over time by {kind} ("{plain(tracker_words(spec))}").'
    if not (ahead := summary.loc[summary["lookahead"] > 0, "method"].map(results.names)).size:
        yield "No decision depended on any later sample."
    elif len(ahead) == len(summary):
        yield "Decisions depended on later samples, and so were not causal."
    else:
        yield f"These methods used later samples, and were not causal: {plain('; '.join(ahead))}."


def _on_split(design: Design, fit: FitEntry) -> Iterator[str]:
    if fit.saved:
        yield "A decoder that had been fitted before was tested without any further training."
    else:
        folds = Counter(fold.subject for fold in fit.folds if fold.repeat == 1).values()
        yield (
            f"Models were tested on {plain(fit.tested_on)}, in {_range(folds)} "
            f"fold{'s' * (max(folds) > 1)} for each listener. Whole trials were split, and all "
            "that a model or a tracker learned came from its training trials."
        )
    new = {fold.subject for fold in fit.folds if not fold.known_listener}
    if new and fit.held_out is not None and not fit.unchecked:
        yield f"For {counted(len(new), 'listener')}, the model had been trained only on others."
    if fit.reads_speech and (heard := design.heard(fit)):
        where = f" (protocol {plain(fit.protocol)})" * (len(design.folds_by_protocol) > 1)
        yield f"The audio of {100 * heard:.0f} % of the test trials was heard in training{where}."
