"""Every analysis of a study. The CSV files, the figures and the page all follow this list."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from aadkit.core.arguments import expect
from aadkit.core.errors import InputError
from aadkit.evaluation.measures.tracking import Scored
from aadkit.evaluation.results import Results
from aadkit.plots.drawing import in_style
from aadkit.report.columns import Shown
from aadkit.report.sections import contrasts, curves, designs, insides, overview, steering
from aadkit.report.sections.base import Chart, Table, Tables

SECTIONS = (
    overview.SUMMARY,
    overview.CONTROLS,
    overview.LISTENERS,
    designs.MATCH,
    designs.HELD_OUT,
    designs.EFFECTS_OF_COLUMNS,
    designs.LEARNING_CURVE,
    designs.REPEATS,
    designs.SEARCH,
    contrasts.DIFFERENCES,
    curves.DELAY,
    steering.STEERING,
    curves.WINDOW_LENGTH,
    contrasts.CONDITIONS,
    curves.ELECTRODES,
    insides.CALIBRATION,
    insides.TIMELINES,
    insides.TRAINING,
    insides.PATTERNS,
    insides.SEPARATION,
    insides.QUALITY,
)
TABLES = {name: compute for section in SECTIONS for name, compute in section.computes.items()}
_CONTENT = [item for section in SECTIONS for item in section.content]
CHARTS = {item.name: item for item in _CONTENT if isinstance(item, Chart)}
SHOWN_TABLES = {item.name: item for item in _CONTENT if isinstance(item, Table)}


def analyse(scored: Scored) -> Results:
    """Compute every table of a study, without writing any."""
    tables = Tables(scored, TABLES)
    return Results(scored.folder, scored.design, {name: tables[name] for name in TABLES})


def shown_tables(results: Results) -> dict[str, Shown]:
    """Format each table that these results have rows for, by name."""
    found = {name: table.shown(results) for name, table in SHOWN_TABLES.items()}
    return {name: shown for name, shown in found.items() if shown}


def supported(results: Results) -> list[str]:
    """Return the names of the figures that these results have the data for."""
    return [name for name, chart in CHARTS.items() if chart.supported(results)]


def draw(results: Results, name: str, ax: Axes | None = None) -> Figure:
    """Draw one figure, or raise an InputError that lists the available ones."""
    expect("name", name, str, "a figure's name, and any axes as ax=")
    chart = CHARTS.get(name.lower())
    if chart and chart.supported(results):
        return in_style(chart.draw, results, ax)
    why = "These results do not support the" if chart else "There is no"
    raise InputError(f"{why} figure {name!r}. Choose one of: {', '.join(supported(results))}.")
