"""Exports the default decoder as C. The folder ``project`` is copied, and the tables are added."""

from collections.abc import Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from aadkit.audio.gain import GainSettings
from aadkit.core.arguments import as_path, expect
from aadkit.core.errors import error_context
from aadkit.core.progress import log
from aadkit.export.c import sources
from aadkit.export.c.cost import Cost
from aadkit.export.c.listener import tables_of
from aadkit.export.c.vectors import simulate_vectors
from aadkit.frontend.caps import match_channels
from aadkit.io.spreadsheet import write_csv
from aadkit.pipeline.decoder import Decoder
from aadkit.pipeline.stream import input_format
from aadkit.store.files import make_folder
from aadkit.store.output import Layout, claim

__all__ = ["export_c"]

_PROJECT = Path(__file__).with_name("project")
_EXPECTED = "vectors/expected.csv"


def export_c(
    decoder: Decoder,
    folder: str | PathLike[str],
    *,
    eeg_rate: float | None = None,
    stream_rate: float | None = None,
    channels: Sequence[str] | None = None,
    bads: Sequence[str] = (),
    talkers: int | None = None,
    boost: float = 9.0,
    ramp: float = 1.0,
    gain_rule: Any = None,
) -> Cost:
    """Write a folder with the whole decoder in C99, which ``make test`` builds and checks.

    It holds the runtime, this listener's tables, a program for the host, simulated test vectors,
    and a README on building it into firmware. No compiler is needed to write it.

    Parameters
    ----------
    decoder
        A fitted decoder with the default model and tracker.
    folder
        The folder to write to.
    eeg_rate, stream_rate, channels, talkers
        What the device will feed it: the rates in Hz, the names of the EEG's columns, and the
        number of talkers. By default they are those of the training recordings.
    bads
        The names of channels to ignore.
    boost, ramp, gain_rule
        The largest gain in dB, the seconds that it takes to reach, and ``"default"`` or ``"hold"``.

    Returns
    -------
    Cost
        Its ``flash_bytes``, ``ram_bytes``, and ``operations`` for each second of signal.
    """
    expect("decoder", decoder, Decoder, "a fitted Decoder, such as Decoder.load(path)")
    parts, inputs, root = decoder.parts, decoder.inputs, as_path("folder", folder)
    device = input_format(inputs, channels, bads, eeg_rate, stream_rate, talkers)
    gain = GainSettings.of(boost, ramp, gain_rule, constant_loudness=False)
    with error_context("This decoder cannot be exported as C"):
        tables = tables_of(parts, device, gain)
    if warning := match_channels(inputs, device.channels, device.bads).warning:
        log.warning("%s", warning)

    vectors = simulate_vectors(parts, device, gain)
    paths = (path for path in _PROJECT.rglob("*") if path.is_file())
    runtime = {path.relative_to(_PROJECT).as_posix(): path.read_bytes() for path in paths}
    files = runtime | {
        "listener.h": sources.header(tables, inputs, device).encode(),
        "listener.c": sources.source(tables).encode(),
        "listener.bin": tables.blob(),
        "vectors/eeg.f32": vectors.eeg.tobytes(),
        **{f"vectors/talker_{k:02}.f32": own.tobytes() for k, own in enumerate(vectors.talkers, 1)},
    }
    layout = Layout("C export", [*files, _EXPECTED], recognise=partial(_recognise, runtime))
    with claim(root, layout) as output, output.staged(obsolete=output.files) as staging:
        for name, content in files.items():
            make_folder((staging / name).parent)
            (staging / name).write_bytes(content)
        write_csv(staging / _EXPECTED, vectors.expected)
    return Cost.of(tables)


def _recognise(runtime: dict[str, bytes], folder: Path) -> list[str]:
    """Return what was generated in a folder without its list, and the unchanged ``runtime``."""

    def content(name: str) -> bytes:
        return (folder / name).read_bytes() if (folder / name).is_file() else b""

    if not content("listener.h").startswith(sources.MARK.encode()):
        return []
    talkers = [f"vectors/{path.name}" for path in folder.glob("vectors/talker_[0-9][0-9].f32")]
    generated = ["listener.h", "listener.c", "listener.bin", "vectors/eeg.f32", _EXPECTED, *talkers]
    return generated + [name for name, own in runtime.items() if content(name) == own]
