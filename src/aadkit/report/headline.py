"""What a study found, in a few sentences that claim no more than its tests do."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from aadkit.core.display import counted, first_few
from aadkit.evaluation.design import FitEntry
from aadkit.evaluation.measures.baselines import baselines
from aadkit.evaluation.measures.significance import ALPHA, fisher_combined_p
from aadkit.evaluation.measures.statistics import differences, holm, paired_test
from aadkit.evaluation.results import Results
from aadkit.pipeline.verdict import FINDING_LEVEL, usable_accuracy
from aadkit.plots.readings import (
    has_switches,
    is_testable,
    listener_rows,
    lookahead_mark,
    method_rows,
)
from aadkit.report.columns import effect_rows

_MOST_EFFECTS = 4
_LATE = 0.03  # of accuracy, by which a window's own label flatters enough to be mentioned


def headline(results: Results) -> list[str]:
    """Summarise a study in a few sentences. The first says whether attention was decoded."""
    methods, listeners = method_rows(results), listener_rows(results)
    if methods.empty:
        return []
    design, names = results.design, results.names
    p = np.array([_p(design.fit(m.fit), _own(listeners, m)["p"]) for m in methods.itertuples()])
    corrected = holm(np.nan_to_num(p, nan=1))
    above = methods[corrected <= FINDING_LEVEL]
    rivals = methods[methods["lookahead"] == 0] if (above["lookahead"] == 0).any() else methods
    leader = _clear_leader(rivals, listeners) if len(above) else None
    candidates = above[above["method"].isin(rivals["method"])] if len(above) else methods
    if leader not in set(candidates["method"]):
        leader = None
    shown = _shown(candidates, leader)
    fit = design.fit(shown.fit)
    data = _on_data(results, fit)
    what = "the speech" if design.one_talker else "attention"
    if len(above):
        first = f"{what.capitalize()} was decoded{data}."
    elif corrected.min() <= ALPHA or _are_too_few(methods, design.chance):
        first = f"The data are too few to tell whether {what} was decoded{data}."
    else:
        first = f"{what.capitalize()} was not decoded{data}: no method is above chance."
    said = [first, _on_accuracy(shown, names(shown.method), design.chance)]
    if design.one_talker:
        said.append("There is one talker, so its task is to tell match from mismatch.")
    if len(above):
        said += _on_listeners(_own(listeners, shown))
        said += () if design.one_talker else _on_baseline(results, fit, shown)
    said += _on_effects(results.table("effects"), shown)
    if leader:
        said.append(f'Of {len(rivals)} methods, "{names(leader)}" is clearly the most accurate.')
    elif len(rivals) > 1:
        metric = _fair_metric(rivals)
        low, high = (_percent(x) for x in rivals[metric].agg(["min", "max"]))
        when = "" if metric == "accuracy" else " against who is attended at each decision"
        ahead = ", and none is clearly ahead of all the others" if len(above) else ""
        said.append(f"The {len(rivals)} methods get {low} to {high}{when}{ahead}.")
    return said


def _percent(share: float) -> str:
    return f"{100 * share:.1f} %"


def _own(listeners: pd.DataFrame, method: Any) -> pd.DataFrame:
    return listeners[listeners["method"] == method.method]


def _p(fit: FitEntry, of_listeners: pd.Series) -> float:
    known = of_listeners.dropna().to_numpy()
    return fisher_combined_p(known, fit.crosses_listeners) if len(known) else math.nan


def _are_too_few(methods: pd.DataFrame, chance: float) -> bool:
    """Return whether the study lacks the power to tell a usable accuracy from chance."""
    line = chance + (methods["chance_high"] - chance) / np.sqrt(methods["listeners"])
    return bool(max(line.min(), methods["accuracy"].max()) >= usable_accuracy(chance))


def _fair_metric(methods: pd.DataFrame) -> str:
    """Return the accuracy to compare methods by. A window's own label favours long ones."""
    by_time = methods["window"].nunique() > 1 and methods["accuracy_at_decision"].notna().all()
    return "accuracy_at_decision" if by_time else "accuracy"


def _clear_leader(methods: pd.DataFrame, listeners: pd.DataFrame) -> str | None:
    """Return the method that paired tests over listeners put ahead of all others, or None."""
    metric = _fair_metric(methods)
    best, *others = methods.sort_values(metric, ascending=False)["method"]
    for other in others:
        gains = differences(listeners, (best, other), metric).to_numpy()
        if len(gains) < 2 or gains.mean() <= 0 or paired_test(gains)["p"] >= ALPHA:
            return None
    return str(best) if others else None


def _shown(methods: pd.DataFrame, leader: str | None) -> Any:
    """Return the row of the method to quote: the leader, or the first causal one with a tracker.

    Picking the most accurate one without a significant lead would be selection bias.
    """
    rows = list(methods.itertuples())
    less = (methods["minutes"] < methods["minutes"].max()).to_dict()  # than the most training
    return min(
        rows,
        key=lambda m: (m.method != leader, m.lookahead > 0, m.tracker == "window", less[m.Index]),
    )


def _on_data(results: Results, fit: FitEntry) -> str:
    """Return a clause that says if the data are simulated, or what was new in the test."""
    said = " in simulated data" if results.design.dataset == "simulated" else ""
    new = {fold.subject for fold in fit.folds if not fold.known_listener}
    if new and fit.held_out is not None and not fit.unchecked:
        said += f", with {counted(len(new), 'listener')} whom the model was not trained on"
    if fit.reads_speech and (heard := results.design.heard(fit)):
        share = "" if heard == 1 else f" for {heard:.0%} of the trials"
        said += f", with audio that was heard in training{share}"
    return said


def _on_accuracy(method: Any, words: str, chance: float) -> str:
    name, single = f'"{words}"{lookahead_mark(method.lookahead)}', f"single {method.window:g} s"
    if method.tracker == "window":
        said = f"{name} is right in {_percent(method.accuracy)} of {single} windows"
    else:
        said = f"{name} is right {_percent(method.accuracy)} of the time"
        if pd.notna(method.window_accuracy):
            said += f", and without its tracker in {_percent(method.window_accuracy)} of {single} "
            said += "windows"
    said = f"The method {said}, where chance is {100 * chance:.0f} %."
    if method.accuracy - method.accuracy_at_decision >= _LATE:
        late = _percent(method.accuracy_at_decision)
        said += f" Against who is attended when each decision is made, it gets {late}."
    return said


def _on_baseline(results: Results, fit: FitEntry, method: Any) -> Iterator[str]:
    """Yield a sentence on the best rule that uses no EEG.

    Being told the first talker counts only if attention switches, since otherwise that is the
    answer.
    """
    windows = results.windows[results.windows["method"] == method.method].dropna(subset="attended")
    shares = pd.crosstab(windows["subject"], windows["attended"], normalize="index").mean()
    rules = {f"always choosing talker {shares.idxmax()}": shares.max()}
    if has_switches(results):
        stay, clock = baselines(results.design.model_copy(update={"fits": (fit,)}))["accuracy"]
        rules["staying with the first attended talker"] = stay
        rules["a clock that is told the first attended talker"] = clock
    rule = max(rules, key=rules.__getitem__)
    beaten = "" if method.accuracy > rules[rule] else ", so the method does not beat that baseline"
    yield f"Without EEG, {rule} gets {_percent(rules[rule])}{beaten}."


def _on_listeners(own: pd.DataFrame) -> Iterator[str]:
    if len(own := own[is_testable(own)]) < 2:
        return
    rows = list(own.sort_values("accuracy").itertuples())
    named = [f"{row.subject} ({_percent(row.accuracy)})" for row in rows]
    failed = [name for name, row in zip(named, rows, strict=True) if row.p > ALPHA]
    said = f"It is above chance for {len(own) - len(failed)} of {counted(len(own), 'listener')}"
    if len(failed) == len(own):
        yield f"{said} taken singly, and only for all of them together."
    elif failed:
        yield f"{said}, and not for {first_few(failed)}."
    else:
        yield f"{said}, and weakest for {named[0]}."


def _on_effects(tests: pd.DataFrame, method: Any) -> Iterator[str]:
    """Yield a sentence on each effect that was tested for this method."""
    rows = effect_rows(tests[tests["method"] == method.method], 100) if len(tests) else tests
    for row in rows[:_MOST_EFFECTS].itertuples():
        what = f"{row.column} ({row.level})"
        if math.isnan(row.p):
            yield f"The effect of {what} was not tested: {row.test.removeprefix('none: ')}."
        elif row.p_holm >= ALPHA and row.baseline and row.high - row.low > 1:  # 100 points
            yield f"The listeners are too few to tell the effect of {what}."
        else:
            found = "Its accuracy differs with" if row.p_holm < ALPHA else "No effect was found of"
            p = "p < 0.001" if row.p_holm < 0.001 else f"p = {row.p_holm:.3f}"
            adjusted = f", adjusted for {row.adjusted_for}" if pd.notna(row.adjusted_for) else ""
            yield (
                f"{found} {what}: {row.effect} points ({row.effect_range}{adjusted}), "
                f"{'corrected ' * (len(rows) > 1)}{p}."
            )
    if (more := len(rows) - _MOST_EFFECTS) > 0:
        yield f"The report has {counted(more, 'more effect')}."
