"""A cache beside a single output file, from which interrupted work on it resumes."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from aadkit.store.arrays import read_header
from aadkit.store.cache import CACHE_FILES
from aadkit.store.output import Layout, claim


@contextmanager
def resumable_cache(file: Path) -> Iterator[Path]:
    """Yield a hidden cache folder beside ``file``.

    The folder is deleted afterwards, unless the block is interrupted and leaves work to resume.
    """
    folder = file.with_name(f".{file.name}.cache")
    with claim(folder, Layout("cache", working=CACHE_FILES, recognise=_recognise)) as output:
        yield folder
        output.clear_working()
    with suppress(OSError):
        folder.rmdir()


def _recognise(folder: Path) -> list[str]:
    return [path.name for path in folder.glob("*.safetensors") if read_header(path) is not None]
