import gc
import logging
import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("OMP_NUM_THREADS", "1")  # the tests run on several workers already
gc.set_threshold(20_000)  # as in the command
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

REAL = Path(__file__).parents[2] / "shared" / "data"


def pytest_configure(config):
    config.option.loadscopereorder = False  # or xdist starts with the files that have most tests


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    """Real recordings and LSL are slow. Files that are slow throughout go first, and then those
    with any slow test, so that the workers end at about the same time."""
    for item in items:
        if {"real", "pylsl"} & set(item.fixturenames):
            item.add_marker("slow")
    partly = {item.path for item in items if item.get_closest_marker("slow")}
    wholly = partly - {item.path for item in items if not item.get_closest_marker("slow")}
    items.sort(key=lambda item: (item.path not in wholly, item.path not in partly))


def pytest_collection_finish():
    gc.freeze()  # the libraries hold a million objects, and none of them becomes garbage


@pytest.fixture(scope="session", autouse=True)
def _reports_without_figures():
    """Drawing takes most of a small study's time, in a module's fixtures as in its tests."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("aadkit.report.page.FIGURES", {})
        patch.setattr("aadkit.report.responses.FIGURES", ())
        patch.setattr("aadkit.report.responses.JOINT_FIGURES", ())
        yield


@pytest.fixture(autouse=True)
def _figures_where_they_are_looked_at(request, monkeypatch):
    if request.node.get_closest_marker("figures"):
        request.getfixturevalue("plain_fonts")
        from aadkit.analysis.responses.result import FIGURES, JOINT_FIGURES
        from aadkit.report.sections import CHARTS

        monkeypatch.setattr("aadkit.report.page.FIGURES", CHARTS)
        monkeypatch.setattr("aadkit.report.responses.FIGURES", FIGURES)
        monkeypatch.setattr("aadkit.report.responses.JOINT_FIGURES", JOINT_FIGURES)


@pytest.fixture
def plain_fonts(monkeypatch):
    """Embedding TrueType in the PDFs takes a third of a page's time. test_report.py does embed."""
    from aadkit.plots.drawing import STYLE

    monkeypatch.setitem(STYLE, "pdf.fonttype", 3)


@pytest.fixture(scope="module")
def few_draws():
    """For files whose tests never read the controls, which otherwise take half of a small study's
    time."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("aadkit.evaluation.measures.controls.DRAWS", 2)
        yield


@pytest.fixture
def small_blocks(monkeypatch):
    """Seconds of signal are treated as hours are."""
    monkeypatch.setattr("aadkit.core.lazy.MAX_BYTES_IN_MEMORY", 2**14)
    monkeypatch.setattr("aadkit.core.lazy.BLOCK_BYTES", 15000)


@pytest.fixture
def real():
    if not REAL.is_dir():
        pytest.skip("the real recordings are not beside this checkout")
    return REAL


@pytest.fixture(scope="session")
def manifest(tmp_path_factory):
    """A small simulated study with a strong response."""
    import aadkit

    folder = tmp_path_factory.mktemp("study")
    return aadkit.simulate(
        folder, subjects=2, trials=6, duration=20, channels=8, strength=12, switch_every=10
    )


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run a command in this process, check its exit status, and return what it printed."""
    from aadkit.cli import main

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["aadkit", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        printed = capsys.readouterr()
        assert stop.value.code == status, printed.err
        return printed.out + printed.err

    yield run
    logging.getLogger("aadkit").handlers.clear()


@pytest.fixture(scope="session")
def pylsl(tmp_path_factory):
    """liblsl broadcasts unless it is told otherwise before it loads, so the setting stays."""
    from loopback import LSL

    config = tmp_path_factory.mktemp("lsl") / "loopback.cfg"
    config.write_text(LSL)
    os.environ["LSLAPICFG"] = str(config)
    return pytest.importorskip("pylsl")
