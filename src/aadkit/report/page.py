"""Puts the verdict, tables and figures on one self-contained page."""

import json
from collections.abc import Callable
from typing import Any

from matplotlib.figure import Figure

from aadkit.core.protocols import PROTOCOLS
from aadkit.core.storage import remove, together, write_text
from aadkit.evaluation.results import Results
from aadkit.plots import gains, insides, quality, scores, timelines
from aadkit.plots.drawing import save, styled
from aadkit.report.columns import TABLE_NAMES, is_numeric, shown_tables
from aadkit.report.latex import to_latex
from aadkit.report.templates import render

_FIGURES: dict[str, Callable[[Results], Figure | None]] = {
    "controls": scores.controls,
    "listeners": scores.listeners,
    "differences": scores.differences,
    "gain_boxes": gains.boxes,
    "gain_by_listener": gains.by_listener,
    "delay": scores.delay,
    "delay_by_window": scores.delay_by_window,
    "window_length": scores.window_length,
    "conditions": scores.conditions,
    "calibration": scores.calibration,
    "timelines": timelines.examples,
    "overview": timelines.overview,
    "training": insides.training,
    "patterns": insides.patterns,
    "quality": quality.usable,
}


def _verdict(results: Results) -> dict[str, Any]:
    summary, trials = results.summary, results.design.trials
    tested = {i for fit in results.design.fits for fold in fit.folds for i in fold.test}
    ranked = summary.dropna(subset="accuracy").sort_values("accuracy", ascending=False)
    return {
        "best": next(iter(ranked[ranked["lookahead"] == 0].to_dict("records")), None),
        "listeners": len({trials[i].subject for i in tested}),
        "trials": len(tested),
        "minutes": sum(trials[i].duration for i in tested) / 60,
        "protocols": {name: PROTOCOLS[name].summary for name in summary["protocol"].unique()},
        "findings": results.table("findings").to_dict("records"),
        "warnings": len(results.warnings),
        "controlled": len(results.table("controls")) > 0,
    }


@together()
def write_report(results: Results) -> None:
    """Write ``report.html``, each figure as SVG and PDF, and each table as LaTeX."""
    folder, pictures = results.folder, {}
    with styled():
        for name, draw in _FIGURES.items():
            if figure := draw(results):
                pictures[name] = save(figure, folder / "figures" / name)
            else:  # one from an earlier run would mislead
                for suffix in ("svg", "pdf"):
                    remove(folder / "figures" / f"{name}.{suffix}")
    tables = {name: (*shown, is_numeric(shown[1])) for name, shown in shown_tables(results).items()}
    for name in TABLE_NAMES:
        if name in tables:
            write_text(folder / "tables" / f"{name}.tex", to_latex(*tables[name][1:]))
        else:
            remove(folder / "tables" / f"{name}.tex")
    settings = {
        fit.name: json.dumps(fit.model_dump(mode="json", exclude={"folds"}), ensure_ascii=False)
        for fit in results.design.fits
    }
    html = render(
        "page.html",
        run=results.design,
        tables=tables,
        pictures=pictures,
        settings=settings,
        **_verdict(results),
    )
    write_text(folder / "report.html", html)
