"""The live loop: read the streams, decide, publish and log."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pandas as pd

from aadkit.live import lsl
from aadkit.live.audio_settings import AudioSettings, open_audio_path
from aadkit.live.devices import Player
from aadkit.live.session import LiveSettings, Session
from aadkit.live.sources import StreamDescription
from aadkit.pipeline.decoder import Decoder
from aadkit.store.files import make_folder

_POLL_SECONDS = 0.005
_SOUND_POLL_SECONDS = 0.08  # each round competes with the sound callback
_LINGER_SECONDS = 1.0


@contextmanager
def _log(path: Path | None, empty: pd.DataFrame) -> Iterator[Callable[[pd.DataFrame], None]]:
    """Rows reach the file as they come, so that even a crash leaves all the decisions so far."""
    if path:
        make_folder(path.parent)
    with Path(path or os.devnull).open("x" if path else "w", encoding="utf-8", newline="") as file:

        def write(rows: pd.DataFrame, header: bool = False) -> None:
            file.write(
                rows.to_csv(header=header, index=False, float_format="%.15g", lineterminator="\n")
            )
            file.flush()

        write(empty, header=True)
        yield write


def run(
    decoder: Decoder,
    sources: Sequence[str],
    name: str,
    out: Path | None,
    settings: LiveSettings,
    *,
    tell: Callable[[str], None],
    show: Callable[[Session, Player | None], None],
    stopped: Callable[[], bool],
    audio: AudioSettings | None = None,
) -> int:
    """Decode the named streams, EEG first, and publish as ``name``. Returns how many decisions.
    A decoder that reads no speech takes only the first, and so does one whose talkers come from
    ``audio``, which it steers."""
    sound, player = (
        open_audio_path(audio, decoder.inputs.talkers, lsl.clock) if audio else (None, None)
    )
    sources = sources if decoder.inputs.features and not sound else sources[:1]
    inlets = lsl.Inlets(sources, settings.source_ids, settings.wait, tell, stopped)
    session = Session(decoder, inlets.descriptions, settings, tell, lsl.clock(), sound)
    talkers = range(1, session.talkers + 1)
    labels = [*(f"p_{k}" for k in talkers), *(f"gain_{k}" for k in talkers), "valid"]
    outlet = lsl.Outlet(
        StreamDescription(name, 1 / decoder.hop, len(labels), tuple(labels)), "Attention"
    )
    inlets.open()
    count = 0
    with _log(out, session.empty) as write, player or nullcontext():

        def publish(rows: pd.DataFrame) -> int:
            if len(rows):
                outlet.push(rows[labels].to_numpy(float), rows["timestamp"].to_numpy())
                write(rows)
            return len(rows)

        try:
            while not stopped():
                pulled, now = inlets.pull(), lsl.clock()
                count += publish(session.step(pulled, now))
                show(session, player)
                if session.is_over(now):
                    break
                time.sleep(_SOUND_POLL_SECONDS if sound else _POLL_SECONDS)
                if sound:
                    sound.wait(_SOUND_POLL_SECONDS)
        finally:
            count += publish(session.finish(lsl.clock()))
    lsl.linger([outlet], _LINGER_SECONDS)
    return count
