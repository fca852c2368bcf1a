"""The figure of what a gain rule trades: time well raised, against errors and against motion."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from aadkit.evaluation.measures.steering import DEFAULT
from aadkit.evaluation.results import Results
from aadkit.plots.drawing import WIDTH, line_styles, wrap_label
from aadkit.plots.layout import cells

_MOST_METHODS = 6
_COSTS = {
    "time_wrong": ("Time with the wrong talker raised (%)", 100),
    "db_moved_per_minute": ("Gain moved (dB a minute)", 1),
}


def choice(results: Results, ax: Axes | None = None) -> Figure:
    """Plot the time at 6 dB or more against each cost, with a row of panels for each method.

    The methods with the highest mean gain are shown. A dot is a setting of a gain rule.
    """
    table = results.table("steering")
    parts = table["gain_rule"].str.partition(":")
    table = table.assign(rule=parts[0], setting=parts[2].str.replace(r"\w+=", "", regex=True))
    ranked = table.groupby("method")["mean_gain_db"].max().sort_values(ascending=False).index
    shown = [name for name in table["method"].unique() if name in ranked[:_MOST_METHODS]]
    size, styles = (WIDTH, 0.8 + 2.1 * len(shown)), line_styles(table["rule"])
    sheet = cells(ax, size, len(shown), len(_COSTS), sharex="col")
    for n, method in enumerate(shown):
        row = sheet.axes[n * sheet.across :][: sheet.across]
        row[0].set_title(wrap_label(results.names(method), 60), loc="left")
        row[0].set_ylabel("Time at 6 dB or more (%)")
        row[1].sharey(row[0])
        for rule, own in table[table["method"] == method].groupby("rule", sort=False):
            own, side = own.sort_values("time_at_6_db"), "right" if rule == DEFAULT else "left"
            for panel, (cost, (_, factor)) in zip(row, _COSTS.items(), strict=True):
                x, y = factor * own[cost], 100 * own["time_at_6_db"]
                panel.plot(x, y, lw=1.2, label=f"gain rule {rule}", **styles[rule])
                usual = own["setting"] == ""
                panel.plot(x[usual], y[usual], ls="", ms=8, mec="white", **styles[rule])
                for text, *point in zip(own["setting"], x, y, strict=True):
                    look = {"size": 7, "color": styles[rule]["color"], "va": "center", "ha": side}
                    offset = (-5 if side == "right" else 5, 0)
                    panel.annotate(text, point, offset, textcoords="offset points", **look)
                panel.margins(0.15)
    for panel, (label, _) in zip(sheet.axes[-sheet.across :], _COSTS.values(), strict=True):
        panel.set(xlabel=label, xlim=(0, None))
    sheet.leave_out([results.names(name) for name in ranked if name not in shown])
    sheet.legend()
    return sheet.figure
