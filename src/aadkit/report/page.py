"""Puts the summary and each trial's timeline on one self-contained page."""

import base64
import io

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from aadkit.evaluation.results import Results
from aadkit.report.columns import SUMMARY, display
from aadkit.storage import write_text


def _timelines(windows: pd.DataFrame) -> str:
    """One listener's trials as a base64 PNG: talker 1's probability against the truth."""
    trials = windows.groupby("trial", sort=False)
    figure = Figure(figsize=(9, 0.7 + 0.8 * len(trials)), layout="constrained")
    axes = figure.subplots(len(trials), squeeze=False, sharex=True)[:, 0]
    for ax, (trial, rows) in zip(axes, trials, strict=True):
        for method, own in rows.groupby("method", sort=False):
            ax.plot(own["time"], own["p_1"], linewidth=1, label=method)
        truth = (own["attended"] == 1).fillna(False).astype(float)
        ax.fill_between(own["time"], truth, step="pre", color="0.88")
        ax.set_ylabel(trial, parse_math=False)
    axes[-1].set_xlabel("Time (s)")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    picture = io.BytesIO()
    figure.savefig(picture, format="png")
    return base64.b64encode(picture.getvalue()).decode()


def write_report(results: Results) -> None:
    """Write ``report.html``."""
    pages = Environment(
        loader=PackageLoader("aadkit.report", "."), autoescape=True, undefined=StrictUndefined
    )
    listeners = results.windows.groupby("subject", sort=False)
    html = pages.get_template("page.html").render(
        run=results.run,
        summary=display(results.summary, SUMMARY),
        timelines={subject: _timelines(rows) for subject, rows in listeners},
    )
    write_text(results.folder / "report.html", html)
