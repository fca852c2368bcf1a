"""What a notebook shows, and the example of one."""

import ast
import json
import tempfile
from dataclasses import replace

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from places import ROOT, V1
from planted import planted_evidence, planted_trial, planted_trials

import aadkit
from aadkit.core.study import Study

pytestmark = pytest.mark.usefixtures("few_draws")
HOSTILE = r"_<b>$\x$"


def run_cell(source, names):
    """Returns the value that a notebook would show under the cell."""
    *statements, last = ast.parse(source).body
    if source.endswith(";") or not isinstance(last, ast.Expr):
        return exec(source, names)
    exec(compile(ast.Module(statements, []), "cell", "exec"), names)
    return eval(compile(ast.Expression(last.value), "cell", "eval"), names)


@pytest.mark.slow
def test_the_example_runs_and_shows_each_figure_once(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    cells = json.loads((ROOT / "examples/analyses.ipynb").read_text(encoding="utf-8"))["cells"]
    code = [cell for cell in cells if cell["cell_type"] == "code"]
    assert not any(cell["outputs"] for cell in code)
    settings, names = dict(mpl.rcParams), {}
    shown = [run_cell("".join(cell["source"]), names) for cell in code]
    figures = [value for value in shown if isinstance(value, Figure)]
    assert len(figures) >= 4 and figures[0]._repr_png_().startswith(b"\x89PNG")
    # A notebook also shows each figure that pyplot knows of: only the one that it made itself.
    assert plt.get_fignums() == [names["figure"].number]
    plt.close(names["figure"])
    assert names["results"].summary["window_accuracy"].min() > 0.75
    assert dict(mpl.rcParams) == settings and not list(tmp_path.iterdir())


def test_reprs_are_short_and_names_stay_text():
    trial = planted_trial(0, subject=HOSTILE, channels=64)
    decoder = aadkit.Decoder("ridge", tracker="window").fit(planted_trials(2))
    small = replace(trial, eeg=trial.eeg[:, :8], channels=())
    stream = decoder.stream()
    nothing = stream.push(None, [None, None])
    stream.push(small.eeg, small.streams)
    named = [trial, Study.of([trial]), decoder.evidence(small), decoder.decode(small)]
    for value in [*named, stream, nothing, aadkit.Results.load(V1 / "results")]:
        assert len(repr(value).replace(str(V1), "")) < 100
        assert "<table" in value._repr_html_() and len(value._repr_html_()) < 6000
    for value in named:
        assert "_&lt;b&gt;" in value._repr_html_() and "<b>$" not in value._repr_html_()
    assert "20 s of EEG, 20 windows" in repr(stream)


def test_evidence_as_a_table_is_what_track_reads(cli, tmp_path):
    evidence = planted_evidence(0, count=6, talkers=3)
    evidence = replace(evidence, valid=np.arange(6) != 2, attended=np.array([0, 0, 0, -1, 2, 2]))
    table = evidence.to_frame()
    assert table["attended"].fillna(0).tolist() == [1, 1, 1, 0, 3, 3]
    assert table["score_3"].isna().tolist() == list(~evidence.valid)
    table.to_csv(tmp_path / "scores.csv", index=False)
    cli("track", tmp_path / "scores.csv", "--tracker", "window", "--out", tmp_path / "out.csv")
    decoded = pd.read_csv(tmp_path / "out.csv")["decoded"] - 1
    np.testing.assert_array_equal(
        decoded[evidence.valid], evidence.scores.argmax(axis=1)[evidence.valid]
    )


def test_evidence_and_decisions_draw_a_line_for_each_talker():
    evidence = replace(planted_evidence(0, 9, 3), valid=np.arange(9) != 2, subject=HOSTILE)
    decisions = aadkit.Decisions(evidence.time, np.tile([0.2, 0.3, 0.5], (9, 1)), evidence.valid)
    figure = Figure()
    top, bottom = figure.subplots(2)
    assert evidence.plot(ax=top) is figure and decisions.plot(bottom) is figure
    scores = np.where(evidence.valid[:, None], evidence.scores, np.nan)
    for ax, values in [(top, scores), (bottom, decisions.probabilities)]:
        np.testing.assert_array_equal([line.get_ydata() for line in ax.lines], values.T)
        np.testing.assert_array_equal(ax.lines[0].get_xdata(), evidence.time)
    figure.draw_without_rendering()  # which would fail on the name as mathematics


def test_without_a_folder_no_file_stays_until_the_results_are_saved(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    results = aadkit.evaluate(planted_trials(2), model="ridge", tracker="window")
    assert results.folder is None and not list(tmp_path.iterdir())
    results.save("kept")
    assert aadkit.Results.load("kept").windows["decoded"].equals(results.windows["decoded"])
    assert "ridge + window" in (tmp_path / "kept/report.html").read_text(encoding="utf-8")
