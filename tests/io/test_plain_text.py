"""Tables and EEG share one reader of text, and read the same however they were saved."""

import csv
import io
import random

import numpy as np
import pytest

from aadkit.io.eeg.formats import open_eeg
from aadkit.io.tables import read_table

SAMPLES = np.random.default_rng(0).normal(0, 20, (40, 3)).round(2)
ENDS = ["\n", "\r\n", "\r"]


def saved(folder, text, encoding="utf-8"):
    (path := folder / "s.csv").write_bytes(text.encode(encoding))
    return path


def notes_of(path):
    return [row["note"] for row in read_table(path, ["onset"]).rows.values()]


@pytest.mark.parametrize("end", ENDS)
@pytest.mark.parametrize("separator", ",;\t|")
def test_quoted_cells_under_a_title_keep_their_text(separator, end, tmp_path):
    draw = random.Random(0)
    notes = ["a" + "".join(draw.choices(',;| "x\n', k=5)) + "z" for _ in range(30)]
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("onset", "note"), *enumerate(notes)])
    lines = [f"sep={separator}", "Pilot, day 2; left, right", *text.getvalue().splitlines()]
    assert notes_of(saved(tmp_path, end.join(lines))) == notes


@pytest.mark.parametrize(
    ("text", "notes"),
    [
        ('onset\tnote\n1\t"Oh\n2\tno"\n3\tend\n', ['"Oh', 'no"', "end"]),
        ('onset, note\n1, "a, b"\n', ["a, b"]),
        ("onset;note;more\n0,5\n1,5;a\n2,5;b;c\n", ["", "a", "b"]),
    ],
)
def test_stray_quotes_spaces_and_short_rows(text, notes, tmp_path):
    assert notes_of(saved(tmp_path, text)) == notes


def eeg_text(names, separator=",", decimal=".", end="\n"):
    rows = (separator.join(map(str, row)).replace(".", decimal) for row in SAMPLES)
    return end.join(["Pilot, second day", "fs = 100", separator.join(names), *rows])


@pytest.mark.parametrize("end", ENDS)
@pytest.mark.parametrize(
    ("separator", "decimal", "name"),
    [(", ", ".", '"{}"'), (";", ",", '"{}"'), ("\t", ",", "{}"), ("   ", ".", "{}")],
)
def test_eeg_is_split_as_a_table_is(separator, decimal, name, end, tmp_path):
    names = ("Fp1", "Cz", "Pz")
    eeg = open_eeg(saved(tmp_path, eeg_text(map(name.format, names), separator, decimal, end)))
    assert (eeg.channels, eeg.rate) == (names, 100)
    np.testing.assert_allclose(eeg.read(names, 0, eeg.duration), SAMPLES, rtol=1e-6)
