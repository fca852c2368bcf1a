"""Imports point downward, and heavy libraries load only when they are used."""

import ast
import subprocess
import sys
from pathlib import Path

import aadkit

SOURCE = Path(aadkit.__file__).parent
TOP_DOWN = """
__init__ __main__ cli demo reproduction workflows report export live evaluation decoder latency
streaming fitting config models trackers frontend datasets protocols metrics trial raw attention
spreadsheet storage options progress limits errors version
"""


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_imports_point_downward():
    rank = TOP_DOWN.split().index
    upward = [
        (str(path.relative_to(SOURCE)), name)
        for path in SOURCE.rglob("*.py")
        for name in imported(path)
        if name.startswith("aadkit.")
        and rank(name.split(".")[1]) < rank(path.relative_to(SOURCE).parts[0].removesuffix(".py"))
    ]
    assert not upward


def test_the_public_names_load_without_torch_or_mne():
    script = "import sys; from aadkit import *; print(sorted({'torch', 'mne'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b"[]"
