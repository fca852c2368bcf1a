"""Commands that are printed for users to run."""

import re
import shlex
import subprocess
import sys
from collections.abc import Iterable


def command(words: Iterable[object]) -> str:
    """Quote the words for this system's shell."""
    texts = list(map(str, words))
    return " ".join(map(_for_cmd, texts)) if sys.platform == "win32" else shlex.join(texts)


def _for_cmd(word: str) -> str:
    """cmd.exe takes single quotes literally, and acts on signs such as & outside double ones."""
    if re.fullmatch(r"[\w@+=:./\\-]+", word):
        return word
    # A space makes list2cmdline quote the word; it is taken out again.
    return '"' + subprocess.list2cmdline([f" {word}"])[2:]
