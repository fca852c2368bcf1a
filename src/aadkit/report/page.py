"""Puts the verdict and the sections on one self-contained page."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path

from aadkit.evaluation.results import Results
from aadkit.plots.drawing import figure_files, save, styled
from aadkit.report import methods
from aadkit.report.columns import Shown
from aadkit.report.latex import to_latex
from aadkit.report.sections import CHARTS, SECTIONS, SHOWN_TABLES, shown_tables, supported
from aadkit.report.sections.base import Chart, Section, Table
from aadkit.report.sections.overview import SUMMARY_TABLE
from aadkit.report.templates import render
from aadkit.report.verdict import scope_of, verdict_on
from aadkit.store.files import write_text

REPORT_FILES = (
    "report.html",
    *methods.FILES,
    *figure_files(CHARTS),
    *(f"tables/{n}.tex" for n in SHOWN_TABLES),
)
FIGURES = CHARTS  # those that a report draws, where its results support them


def write_report(results: Results, folder: Path) -> None:
    """Write ``report.html``, the figures as SVG and PDF, the tables as LaTeX, and the methods."""
    tables = shown_tables(results)
    pictures = _write_figures(results, folder / "figures")
    for name, table in tables.items():
        write_text(folder / "tables" / f"{name}.tex", to_latex(table.cells, table.numeric))
    for name, text in (texts := methods.texts(results, tables)).items():
        write_text(folder / name, text)
    settings = {
        fit.name: json.dumps(fit.model_dump(mode="json", exclude={"folds"}), ensure_ascii=False)
        for fit in results.design.fits
    }
    html = render(
        "page.html",
        run=results.design,
        scope=scope_of(results),
        verdict=verdict_on(results),
        sections=[(s, list(_blocks(s, results, tables, pictures))) for s in SECTIONS],
        tables=tables,
        pictures=pictures,
        settings=settings,
        texts=texts,
        words=results.names,
        methods=list(results.summary["method"]),
    )
    write_text(folder / "report.html", html)


def excerpt(results: Results) -> str:
    """Return HTML for a notebook: the verdict, the summary, and the names of the figures."""
    return render(
        "excerpt.html",
        scope=scope_of(results),
        verdict=verdict_on(results),
        tables={"summary": SUMMARY_TABLE.shown(results)},
        figures=supported(results),
    )


def _blocks(
    section: Section, results: Results, tables: Mapping[str, Shown], pictures: Mapping[str, str]
) -> Iterator[tuple[str, object]]:
    """Yield the kind and the content of each block, or none if there is no figure or table."""
    drawn = [x for x in section.content if isinstance(x, Chart) and x.name in pictures]
    filled = [x for x in section.content if isinstance(x, Table) and x.name in tables]
    for item in section.content if drawn or filled else ():
        if not isinstance(item, Chart | Table):
            yield from (("text", paragraph) for paragraph in item.say(results))
        elif item in drawn or item in filled:
            yield "figure" if item in drawn else "table", item


def _write_figures(results: Results, folder: Path) -> dict[str, str]:
    """Save each figure that the results support, and return it as a data URL, by name."""
    with styled():
        return {
            name: save(chart.draw(results, None), folder / name)
            for name, chart in FIGURES.items()
            if chart.supported(results)
        }
