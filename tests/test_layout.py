"""Imports point downward and form no cycle, and heavy libraries load only when they are used."""

import ast
import re
import subprocess
import sys
from collections import defaultdict
from functools import cache
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest
from places import ROOT

import aadkit

SOURCE = Path(aadkit.__file__).parent
TOP_DOWN = [
    {"__init__", "__main__"},
    {"cli"},
    {"workflows"},
    {"recipes"},
    {"console"},
    {"listening"},
    {"report"},
    {"plots"},
    {"live", "export"},
    {"analysis"},
    {"evaluation"},
    {"pipeline"},
    {"models", "trackers"},
    {"frontend"},
    {"datasets", "simulation"},
    {"audio"},
    {"io"},
    {"store"},
    {"core"},
]


# A value's `plot`, `save` or `from_raw` needs code from above it, and imports that in the method.
UPWARD = {
    "aadkit.core.trial": {"aadkit.io.eeg.excerpts"},
    "aadkit.core.evidence": {"aadkit.plots.drawing", "aadkit.plots.series"},
    "aadkit.pipeline.decoder": {"aadkit.plots.drawing", "aadkit.plots.decoder"},
    "aadkit.analysis.responses.result": {"aadkit.plots.drawing", "aadkit.plots.responses"},
    "aadkit.evaluation.results": {
        *("aadkit.report.folder", "aadkit.report.page", "aadkit.report.sections.__init__"),
    },
}


@cache
def import_graph(root):
    """Each module's imports from its own package, those inside functions too."""
    paths = {
        ".".join(path.relative_to(root.parent).with_suffix("").parts): path
        for path in root.rglob("*.py")
    }

    def module(name):
        found = (m for m in (name, f"{name}.__init__") if m in paths)
        return next(found, None) or ("." in name and module(name.rpartition(".")[0]))

    def imported(path):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                assert not node.level, f"{path} has a relative import"
                yield from (f"{node.module}.{alias.name}" for alias in node.names)
            elif isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)

    return {name: set(filter(None, map(module, imported(path)))) for name, path in paths.items()}


def test_imports_point_downward_but_for_those_that_are_listed():
    rank = {name: n for n, layer in enumerate(TOP_DOWN) for name in layer}
    upward = defaultdict(set)
    for module, imports in import_graph(SOURCE).items():
        for other in imports:
            above, below = module.split(".")[1], other.split(".")[1]
            if (above, below) == ("cli", "__init__"):  # a command calls the public function
                continue
            if above != below and rank[above] >= rank[below]:
                upward[module].add(other)
    assert upward == UPWARD


def test_only_what_a_user_names_is_imported_by_string():
    by_string = re.compile(r"import_module|resolve_name|__import__")
    found = {path for path in SOURCE.rglob("*.py") if by_string.search(path.read_text("utf-8"))}
    assert found == {SOURCE / "core" / "registry.py"}


def test_what_is_measured_does_not_know_how_folds_are_run():
    graph = import_graph(SOURCE)
    used = set().union(*(graph[name] for name in graph if ".measures." in name))
    assert used and not {name for name in used if ".folds." in name}


def test_the_other_imports_form_no_cycle():
    graph = import_graph(SOURCE)
    TopologicalSorter({name: graph[name] - UPWARD.get(name, set()) for name in graph}).prepare()


def test_the_check_finds_a_cycle_that_hides_in_a_function(tmp_path):
    (package := tmp_path / "package").mkdir()
    (package / "a.py").write_text("def late():\n    from package.b import thing")
    (package / "b.py").write_text("from package import a")
    with pytest.raises(CycleError):
        TopologicalSorter(import_graph(package)).prepare()


def test_nothing_lies_loose_and_the_tests_mirror_the_source():
    assert {path.stem for path in SOURCE.glob("*.py")} == {"__init__", "__main__"}
    folders = {path.parent.name for path in ROOT.glob("tests/*/test_*.py")}
    assert folders <= {path.name for path in SOURCE.iterdir()}


@pytest.mark.slow
def test_the_public_names_load_without_torch_mne_or_scikit_learn():
    script = "import sys; from aadkit import *"
    script += "; print(sorted({'torch', 'mne', 'sklearn'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b"[]"
