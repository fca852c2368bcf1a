"""Quoting the commands that are printed for users to run."""

import re
import shlex
import sys
from collections.abc import Iterable


def command(words: Iterable[object]) -> str:
    """Quote the words for this system's shell."""
    texts = list(map(str, words))
    return " ".join(map(_for_cmd, texts)) if sys.platform == "win32" else shlex.join(texts)


def _for_cmd(word: str) -> str:
    """Quote one word for cmd.exe.

    That takes single quotes literally, acts on signs such as & outside double ones, and expands
    %NAME% even inside them.
    """
    if re.fullmatch(r"[\w+=:./\\-]+", word):
        return word
    return "^%".join(_quoted(part) if part else "" for part in word.split("%")) or '""'


def _quoted(text: str) -> str:
    """Put text in double quotes. Any within are doubled, which keeps the quotation open."""
    doubled = re.sub(r'(\\+)(?="|\Z)', r"\1\1", text).replace('"', '""')
    return f'"{doubled}"'
