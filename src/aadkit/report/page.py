"""Puts the verdict, figures and tables on one self-contained page."""

import json
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from aadkit.evaluation.results import Results
from aadkit.plots.catalogue import CHARTS, supported
from aadkit.plots.drawing import figure_files, save, styled
from aadkit.plots.readings import has_several_windows, has_switches, listener_rows
from aadkit.report.columns import TABLE_NAMES, is_numeric, shown_tables
from aadkit.report.latex import to_latex
from aadkit.report.templates import render
from aadkit.report.verdict import notes_on, scope_of, verdict_on
from aadkit.store.files import write_text

REPORT_FILES = ("report.html", *figure_files(CHARTS), *(f"tables/{n}.tex" for n in TABLE_NAMES))
FIGURES = CHARTS  # those that a report draws, where its results support them
_MEANINGS = {  # of a control that fails
    "unrelated EEG": "a model reads the audio",
    "shifted speech": "a model reads something other than speech tracking",
    "permuted labels": "a model knows each recording by its fingerprint",
    "eye channels": "the eyes give the label away",
}
_Tables = dict[str, tuple[str, pd.DataFrame, list[bool]]]


def write_report(results: Results, folder: Path) -> None:
    """Write ``report.html``, each figure as SVG and PDF, and each table as LaTeX."""
    tables = _tables(results, TABLE_NAMES)
    pictures = _write_figures(results, folder / "figures")
    for name, (_, table, numeric) in tables.items():
        write_text(folder / "tables" / f"{name}.tex", to_latex(table, numeric))
    settings = {
        fit.name: json.dumps(fit.model_dump(mode="json", exclude={"folds"}), ensure_ascii=False)
        for fit in results.design.fits
    }
    listeners, controls = listener_rows(results), set(results.table("controls").get("control", ()))
    html = render(
        "page.html",
        run=results.design,
        scope=scope_of(results),
        verdict=verdict_on(results),
        notes=notes_on(results),
        tables=tables,
        pictures=pictures,
        settings=settings,
        listeners=listeners["subject"].nunique(),
        switches=has_switches(results),
        true_time=has_several_windows(results),
        meanings={name: meaning for name, meaning in _MEANINGS.items() if name in controls},
    )
    write_text(folder / "report.html", html)


def excerpt(results: Results) -> str:
    """Return HTML for a notebook: the verdict, the summary, and the names of the figures."""
    return render(
        "excerpt.html",
        scope=scope_of(results),
        verdict=verdict_on(results),
        tables=_tables(results, ["summary"]),
        figures=supported(results),
    )


def _tables(results: Results, names: Iterable[str]) -> _Tables:
    shown = shown_tables(results, names)
    return {name: (title, table, is_numeric(table)) for name, (title, table) in shown.items()}


def _write_figures(results: Results, folder: Path) -> dict[str, str]:
    """Save each figure that the results support, and return it as a data URL, by name."""
    with styled():
        return {
            name: save(chart.draw(results, None), folder / name)
            for name, chart in FIGURES.items()
            if chart.supported(results)
        }
