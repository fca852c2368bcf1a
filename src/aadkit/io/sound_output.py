"""Writing sound files block by block, with errors that name their cause."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import soundfile

from aadkit.core.attention import Array
from aadkit.store.files import make_folder

_PROBE_BYTES = 2**20


@contextmanager
def sound_writer(
    path: Path, rate: float, channels: int, subtype: str = "PCM_16", container: str = "WAV"
) -> Iterator[Callable[[Array], None]]:
    """Yield a function that appends (time, channel) samples to a new sound file.

    Parameters
    ----------
    path
        The new file. It is not written atomically, so this should be in a staging folder.
    rate, channels
        The sampling rate in Hz, and the number of channels.
    subtype, container
        The sample format and the file format, as soundfile names them.
    """
    make_folder(path.parent)
    try:
        with soundfile.SoundFile(path, "w", round(rate), channels, subtype, format=container) as f:
            yield f.write
    except soundfile.LibsndfileError:
        # libsndfile says only "System error". A write of our own raises the cause, such as a full
        # disk.
        with path.open("ab") as file:
            file.write(bytes(_PROBE_BYTES))
        raise


def write_sound(path: Path, samples: Array, rate: float) -> None:
    """Write (time,) or (time, channel) samples as a 16-bit WAV file, as ``sound_writer`` does."""
    with sound_writer(path, rate, samples[:1].size) as write:
        write(samples)
