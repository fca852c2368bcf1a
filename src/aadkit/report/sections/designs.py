"""The analyses that a design adds: test sets, effects, minutes, repeats, a search, one talker."""

from collections.abc import Iterator
from functools import partial

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from aadkit.evaluation.measures import summaries
from aadkit.evaluation.measures.effects import Effects
from aadkit.evaluation.measures.recorded import search_summary
from aadkit.evaluation.measures.statistics import mean_scores
from aadkit.evaluation.results import Results
from aadkit.plots import accuracy, designs, effects, marks
from aadkit.plots.readings import along
from aadkit.report.columns import EFFECTS, effect_rows
from aadkit.report.prose import by_value, joined, of_fits, on_effects, plain
from aadkit.report.sections.base import Chart, Section, Table, Text, has, recorded
from aadkit.report.sections.overview import LUCK


def _draw_effects(results: Results, ax: Axes | None) -> Figure:
    found = Effects(*map(results.table, ("effects", "effect_points", "effect_means")))
    return effects.by_column(found, ax, marks.ACCURACY, 100, results.names)


def _on_adjustment(results: Results) -> list[str]:
    said = (
        "Each column is tested alone, with the listener as the unit, and trials without a value "
        "are left out. Holm's correction is over one method's rows."
    )
    if covariates := ", ".join(results.design.adjust):
        said += (
            f" The figure's dots are not adjusted for {covariates}. An effect within listeners is "
            "adjusted only for what changes within them."
        )
    return [said]


def _on_minutes(results: Results) -> list[str]:
    fits = [fit for fit in results.design.fits if fit.minutes]
    minutes = joined(f"{m:g}" for m in sorted(fit.minutes or 0 for fit in fits))
    said = (
        f"Training was limited to {minutes} min of labelled trials. They were drawn at random from "
        "each fold's training trials, and the last was cut to fit."
    )
    return [of_fits(results.design, fits, said)] if fits else []


def _on_repeats(results: Results) -> Iterator[str]:
    for (repeats, first), fits in by_value(results.design, lambda f: (f.repeats, f.settings.seed)):
        said = (
            f"Each fold was run {repeats} times, with the seeds {first} to {first + repeats - 1}, "
            "and the repeats were averaged within a listener before any test."
        )
        if repeats > 1:
            yield of_fits(results.design, fits, said)


def _on_search(results: Results) -> Iterator[str]:
    for grid, fits in by_value(results.design, lambda fit: fit.search):
        named = joined(plain(f"{option} ({', '.join(values)})") for option, values in grid.items())
        said = (
            f"Each fold chose {named} by a grid search, for the largest d′ of single windows on "
            "training trials that were held out."
        )
        yield of_fits(results.design, fits, said)
    yield "The test trials had no part in that choice."


HELD_OUT = Section(
    "held_out",
    "Test sets",
    computes={
        "held_out": lambda t: summaries.by_test_set(t["trial_scores"], t.design),
        "held_out_means": lambda t: mean_scores(t["held_out"], ["method", "level"]),
    },
    content=[
        Chart(
            "held_out",
            designs.held_out,
            has("held_out"),
            "Each listener's accuracy on each set of trials that the model was not trained on.",
        )
    ],
)
EFFECT_TABLE = Table(
    "effects",
    "Effects on accuracy, in points",
    EFFECTS,
    rows=lambda _, table: effect_rows(table, 100),
)
EFFECTS_OF_COLUMNS = Section(
    "effects",
    "Groups and covariates",
    computes={
        "effects": lambda t: t.effects.tests,
        "effect_points": lambda t: t.effects.points,
        "effect_means": lambda t: t.effects.means,
    },
    content=[
        Chart(
            "effects",
            _draw_effects,
            has("effects"),
            "Accuracy against each column that was compared. A line joins one listener's values.",
        ),
        EFFECT_TABLE,
        Text(_on_adjustment),
    ],
    method=lambda results: on_effects(results.table("effects"), "accuracy"),
)
LEARNING_CURVE = Section(
    "learning_curve",
    "Accuracy against minutes of training",
    content=[
        Chart(
            "learning_curve",
            partial(accuracy.curve, factor="minutes", label="Training (minutes)"),
            lambda results: len(along(results, "minutes")) > 0,
            "Each model's mean and its 95 % interval, over a thin line for each listener. The test "
            f"trials are the same throughout. {LUCK}",
        ),
        Table(
            "learning_curve",
            "Accuracy by the minutes of training",
            ["method", "minutes", "accuracy", "interval", "window_accuracy"],
            source="summary",
            rows=lambda _, table: table.dropna(subset="minutes"),
            folded=True,
        ),
    ],
    method=_on_minutes,
)
REPEATS = Section(
    "repeats",
    "Repeats",
    computes={
        "repeats": lambda t: summaries.by_repeat(t["windows"]),
        "repeat_spread": lambda t: summaries.spread_of_repeats(t["repeats"]),
    },
    content=[
        Chart(
            "repeats",
            designs.repeats,
            has("repeats"),
            "The same folds with other seeds. A seed sets a network's first weights and batches, "
            "which training trials are held out, and which are kept under a limit on minutes. All "
            "other figures have each listener's mean; controls and timelines have the first "
            "repeat.",
        ),
        Table(
            "repeats",
            "How much the seed matters",
            ["method", "repeats", "accuracy", "lowest", "highest", "repeat_sd", "listener_sd"],
            source="repeat_spread",
        ),
    ],
    method=_on_repeats,
)
SEARCH = Section(
    "search",
    "Search",
    computes={
        "search": recorded("search"),
        "search_summary": lambda t: search_summary(t["search"], t.methods),
    },
    content=[
        Chart(
            "search",
            designs.search,
            has("search"),
            "Each fold chose from its own training trials. Above a bar is that value's accuracy on "
            "single windows of the training trials that were held out to choose by. If a value at "
            "either end wins, widen the search.",
        ),
        Table(
            "search",
            "The values that were chosen",
            ["fit", "option", "value", "share", "held_out"],
            source="search_summary",
        ),
    ],
    method=_on_search,
)
MATCH = Section(
    "match",
    "Neural tracking",
    computes={
        "match_scores": lambda t: summaries.match_scores(t["windows"], t.methods, t.design),
        "match_means": lambda t: mean_scores(t["match_scores"], ["fit", "level"]),
    },
    content=[
        Chart(
            "match_scores",
            designs.match_scores,
            has("match_scores"),
            "How well the EEG goes with the speech that was heard (the match), and with other "
            "passages of the same trial. For ridge regression the score is the correlation of the "
            "reconstructed envelope with the speech; other models have scales of their own.",
        )
    ],
)
