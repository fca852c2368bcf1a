"""What a reader is told first, on the page, in the terminal and in a notebook."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from aadkit.core.display import counted
from aadkit.core.protocols import PROTOCOLS
from aadkit.evaluation.results import Results
from aadkit.plots.readings import method_rows

_MOST_FAILURES = 10


class Verdict(NamedTuple):
    """Whether the result can be trusted, and what it is. ``tone`` is a class of the page's style,
    and each of the ``reasons`` for doubt has a label before it."""

    tone: str
    trust: str
    result: str
    reasons: list[tuple[str, str]]


def verdict_on(results: Results) -> Verdict:
    """No leak is said to be found only where the controls could have found one."""
    warnings, open_questions = results.warnings, _inconclusive(results)
    controlled = len(results.table("controls")) > 0
    said = []
    if warnings:
        said.append(f"Read with care: {counted(len(warnings), 'warning')}.")
    if open_questions:
        said.append(f"Inconclusive: {counted(len(open_questions), 'control')} could hide a leak.")
    clear = controlled and not said
    if clear:
        said.append("No leak found: the controls are at chance, and the folds share no audio.")
    elif not said:
        said.append("The folds share no audio, but the controls were not run.")
    if failures := len(results.failures):
        said.append(f"{failures} fit(s) or tracker(s) failed on a fold, and are left out there.")
    reasons = [("Warning", warning) for warning in warnings]
    reasons += [*(("", question) for question in open_questions), *_failures(results)]
    tone = "doubt" if warnings or failures else "clear" if clear else "unchecked"
    return Verdict(tone, " ".join(said), _result(results), reasons)


def _inconclusive(results: Results) -> list[str]:
    findings = results.table("findings").itertuples()
    return [row.finding for row in findings if row.kind == "inconclusive"]


def _failures(results: Results) -> Iterator[tuple[str, str]]:
    yield from (("Failed", failure) for failure in results.failures[:_MOST_FAILURES])
    if (more := len(results.failures) - _MOST_FAILURES) > 0:
        yield "", f"And {counted(more, 'more failure')}, which run.json lists."


def _result(results: Results) -> str:
    methods = method_rows(results)
    causal = methods[methods["lookahead"] == 0]
    if causal.empty:
        return ""
    best = causal.loc[causal["accuracy"].idxmax()]
    said = (
        f"The most accurate causal method is {best['method']}, at {100 * best['accuracy']:.1f} % "
        f"where chance is {100 * results.design.chance:.0f} %."
    )
    if pd.notna(above := best["significant_listeners"]):
        said += f" It is above chance for {above:g} of {counted(best['listeners'], 'listener')}."
    return said


def notes_on(results: Results) -> list[str]:
    """What bears on the kind of claim that the result supports, and casts no doubt on it."""
    given = {*results.warnings, *_inconclusive(results)}
    findings = [row.finding for row in results.table("findings").itertuples()]
    return [*results.design.notes, *(finding for finding in findings if finding not in given)]


def scope_of(results: Results) -> str:
    """What was tested, and how."""
    design = results.design
    indices = {i for fit in design.fits for fold in fit.folds for i in fold.test}
    trials = [design.trials[i] for i in sorted(indices)]
    counts = {
        "listener": len({trial.subject for trial in trials}),
        "trial": len(trials),
        "minute": round(sum(trial.duration for trial in trials) / 60),
    }
    size = ", ".join(counted(number, noun) for noun, number in counts.items() if number)
    ways = (f"{PROTOCOLS[name].summary} ({name})" for name in results.summary["protocol"].unique())
    return f"{design.source}: {size}. Tested on {'; '.join(ways)}."
