"""What a reader is told first, on the page, in the terminal and in a notebook."""

from collections.abc import Iterator
from typing import NamedTuple

from aadkit.core.display import counted
from aadkit.evaluation.design import Design
from aadkit.evaluation.results import Results
from aadkit.report.headline import headline

_MOST_FAILURES = 10


class Verdict(NamedTuple):
    """What a study found, and whether it can be trusted.

    Attributes
    ----------
    tone
        The CSS class of the box: "clear", "doubt" or "unchecked".
    finding
        One sentence that says whether attention was decoded.
    result
        Sentences with the figures.
    trust
        Sentences on the warnings, the controls and any failed folds.
    reasons
        The (label, text) of each reason for doubt.
    """

    tone: str
    finding: str
    result: str
    trust: str
    reasons: list[tuple[str, str]]


def verdict_on(results: Results) -> Verdict:
    """Return the verdict. It says "No leak found" only if the controls could have found one."""
    warnings, open_questions = results.warnings, inconclusive(results)
    controlled = len(results.table("controls")) > 0
    said = []
    if warnings:
        said.append(f"Read with care: {counted(len(warnings), 'warning')}.")
    if open_questions:
        said.append(f"Inconclusive: {counted(len(open_questions), 'control')} could hide a leak.")
    clear = controlled and not said
    if not said:
        said.append(_on_leaks(results.design, controlled))
    if failures := len(results.failures):
        said.append(f"{failures} fit(s) or tracker(s) failed on a fold, and are left out there.")
    reasons = [("Warning", warning) for warning in warnings]
    reasons += [*(("", question) for question in open_questions), *_failures(results)]
    tone = "doubt" if warnings or failures else "clear" if clear else "unchecked"
    finding, *result = headline(results) or ["No test window has a label, so nothing is scored."]
    return Verdict(tone, finding, " ".join(result), " ".join(said), reasons)


def inconclusive(results: Results) -> list[str]:
    """Return a sentence on each control that could hide a leak."""
    findings = results.table("findings").itertuples()
    return [row.finding for row in findings if row.kind == "inconclusive"]


def _failures(results: Results) -> Iterator[tuple[str, str]]:
    yield from (("Failed", failure) for failure in results.failures[:_MOST_FAILURES])
    if (more := len(results.failures) - _MOST_FAILURES) > 0:
        yield "", f"And {counted(more, 'more failure')}, which run.json lists."


def _on_leaks(design: Design, controlled: bool) -> str:
    """Say what was checked for leaks, in a study that has no warning.

    In such a study, only a model of the EEG alone can have been trained on the tested audio.
    """
    checked = "the controls are at chance" if controlled else "the controls were not run"
    if any(map(design.heard, design.fits)):
        return f"{checked.capitalize()}. A model of the EEG alone trained on the tested audio."
    if any(trial.streams for trial in design.trials):
        checked += f", {'and' if controlled else 'but'} the folds share no audio"
    return f"No leak found: {checked}." if controlled else f"{checked.capitalize()}."


def notes_on(results: Results) -> list[str]:
    """Return the findings that limit the claim which a result supports, but cast no doubt."""
    given = {*results.warnings, *inconclusive(results)}
    findings = [row.finding for row in results.table("findings").itertuples()]
    return [*results.design.notes, *(finding for finding in findings if finding not in given)]


def scope_of(results: Results) -> str:
    """Say in a sentence what data were tested, and under which protocols."""
    design = results.design
    trials = design.tested
    counts = {
        "listener": len({trial.subject for trial in trials}),
        "trial": len(trials),
        "minute": round(sum(trial.duration for trial in trials) / 60),
    }
    size = ", ".join(counted(number, noun) for noun, number in counts.items() if number)
    ways = dict.fromkeys(f"{fit.tested_on} ({fit.protocol})" for fit in design.fits)
    return f"{design.source}: {size}. Tested on {'; '.join(ways)}."
