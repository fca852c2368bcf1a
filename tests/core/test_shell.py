"""A printed command, pasted into a shell, gives the program the words that were meant."""

import re
import shutil
import subprocess
from types import SimpleNamespace

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from aadkit.core import shell

AWKWARD = ["it's my data", "", "a&b|c", 'say "a&b"', "%PATH%", "C:\\my data\\", ".[live]", "$x;Ł"]


def command_on(platform, words):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shell, "sys", SimpleNamespace(platform=platform))
        return shell.command(words)


def through_cmd(line):
    """What cmd.exe passes on. It must find no variable to expand, and no operator."""
    assert all(name.endswith("^") for name in re.findall(r"%(?=([^%]+)%)", line))
    pieces = line.split('"')
    assert not re.search(r"[&|<>()]", "".join(pieces[::2]))
    pieces[::2] = [re.sub(r"\^(.)", r"\1", piece) for piece in pieces[::2]]
    return '"'.join(pieces)


def arguments(line):
    """Microsoft's rules, from "Parsing C command-line arguments"."""
    words, word, quoted = [], None, False
    while line:
        if found := re.match(r'(\\*)"', line):
            pairs, escaped = divmod(len(found[1]), 2)
            line, word = line[found.end() :], (word or "") + "\\" * pairs
            if escaped or (quoted and line.startswith('"')):
                line, word = line[1 - escaped :], word + '"'
            else:
                quoted = not quoted
        elif line[0] == " " and not quoted:
            words, word, line = [*words, word], None, line[1:]
        else:
            word, line = (word or "") + line[0], line[1:]
    return [word for word in (*words, word) if word is not None]


@settings(max_examples=200)
@example(AWKWARD)
@given(st.lists(st.text("a '\"\\%^&|<(=", max_size=6), max_size=3))
def test_cmd_passes_on_the_words(words):
    assert arguments(subprocess.list2cmdline(words)) == words  # the rules above are right
    assert arguments(through_cmd(command_on("win32", words))) == words


def test_only_what_needs_quotes_gets_them():
    words = ["aadkit", "evaluate", "C:\\it's here", "--out", "results\\a", "--folds", 3]
    expected = 'aadkit evaluate "C:\\it\'s here" --out results\\a --folds 3'
    assert command_on("win32", words) == expected


@pytest.mark.parametrize("word", ["torch>=2.11", "R&D", "O'Neil", "a;b"])
def test_signs_are_put_in_quotes_which_powershell_also_takes(word):
    assert command_on("win32", [word]) == f'"{word}"'


@pytest.mark.skipif(not shutil.which("sh"), reason="there is no POSIX shell")
def test_a_posix_shell_passes_on_the_words():
    line = command_on("linux", ["printf", "%s\\n", *AWKWARD])
    assert subprocess.check_output(["sh", "-c", line], encoding="utf-8").splitlines() == AWKWARD
