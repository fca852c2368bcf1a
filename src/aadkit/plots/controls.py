"""The figure of the negative controls, which tell whether a result can be trusted."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from aadkit.evaluation.results import Results
from aadkit.plots.drawing import BLUE, GREY, ORANGE, PALE
from aadkit.plots.layout import beside_row, rows

_COLOURS = {"passed": BLUE, "failed": ORANGE, "inconclusive": GREY}


def against_bands(results: Results, ax: Axes | None = None) -> Figure:
    """Plot each negative control's accuracy against its chance band, with its verdict."""
    table = results.table("controls")
    labels = [f"{results.names(row.fit)}: {row.control}" for row in table.itertuples()]
    sheet, panel = rows(ax, labels, "Accuracy of single windows (%)")
    single = results.summary.dropna(subset="window_accuracy")
    intact = dict(zip(single["fit"], 100 * single["window_accuracy"], strict=True))
    for y, row in enumerate(table.itertuples()):
        low, high = 100 * max(row.low, 0), 100 * min(row.high, 1)
        panel.barh(y, high - low, 0.6, low, color=PALE, label="chance band")
        colour = _COLOURS[row.verdict]
        panel.plot(100 * row.accuracy, y, "o", color=colour, ms=6, label=f"control: {row.verdict}")
        if row.fit in intact:
            panel.plot(intact[row.fit], y, "x", color="black", ms=6, label="intact data")
        beside_row(panel, y, row.verdict)
    sheet.legend()
    return sheet.figure
