"""A run of ``aadkit live``: it reads the LSL streams, decides, publishes and logs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path

import numpy as np

from aadkit.live import lsl
from aadkit.live.audio_settings import AudioSettings, open_audio_path
from aadkit.live.identity import Wanted
from aadkit.live.inlets import Inlets
from aadkit.live.player import Player
from aadkit.live.polling import poll
from aadkit.live.session import LiveSettings, Session, Update
from aadkit.live.sources import StreamDescription
from aadkit.pipeline.decoder import Decoder
from aadkit.store.files import make_folder

_PAUSE, _AUDIO_PAUSE = 0.005, 0.08  # seconds between steps, without and with sound
_LINGER_SECONDS = 1.0


@contextmanager
def _log(path: Path | None, empty: Update) -> Iterator[Callable[[Update], None]]:
    """Yield a function that appends to the log at once, so that even a crash loses no decision."""
    if not path:
        yield lambda update: None
        return
    make_folder(path.parent)
    with path.open("x", encoding="utf-8", newline="") as file:

        def write(update: Update, header: bool = False) -> None:
            rows = update.to_frame()
            rows.to_csv(file, header=header, index=False, float_format="%.15g", lineterminator="\n")
            file.flush()

        write(empty, header=True)
        yield write


def run(
    decoder: Decoder,
    sources: Sequence[Wanted],
    name: str,
    out: Path | None,
    settings: LiveSettings,
    *,
    tell: Callable[[str], None],
    show: Callable[[Session, Player | None], None],
    stopped: Callable[[], bool],
    audio: AudioSettings | None = None,
) -> int:
    """Decode LSL streams until the run is over, and return the number of decisions.

    Parameters
    ----------
    decoder
        A fitted decoder that can stream.
    sources
        The streams, with the EEG first. Only that is read if the decoder reads no
        speech, or if the talkers come from ``audio``.
    name
        The name of the stream that publishes the probabilities and the gains.
    out
        A new CSV file for the log, or None.
    settings
        Those of the gain control, and the times to wait and to stop.
    tell, show, stopped
        They are called with each line for the user, after each step, and to ask whether to stop.
    audio
        The sound to play and to steer, if any.
    """
    path, player = None, None
    if audio:
        path, player = open_audio_path(audio, decoder.inputs.talkers, lsl.clock)
    sources = sources if decoder.inputs.features and not path else sources[:1]
    inlets = Inlets(sources, settings.wait, tell, stopped)
    session = Session(decoder, inlets.descriptions, settings, tell, lsl.clock(), path)
    talkers = range(1, session.talkers + 1)
    labels = (*(f"p_{k}" for k in talkers), *(f"gain_{k}" for k in talkers), "valid")
    published = StreamDescription(name, 1 / decoder.hop, len(labels), labels, kind="Attention")
    outlet = lsl.Outlet(published)
    inlets.open()
    count, is_over = 0, False
    with closing(inlets), _log(out, session.empty) as write, player or nullcontext():

        def publish(update: Update) -> None:
            nonlocal count
            if len(decisions := update.decisions):
                columns = [decisions.probabilities, update.gains, decisions.valid]
                outlet.push(np.column_stack(columns), update.timestamps)
                write(update)
                count += len(decisions)

        def step() -> None:
            nonlocal is_over
            if path:
                path.wait(_AUDIO_PAUSE)
            pulled, now = inlets.pull(), lsl.clock()
            publish(session.step(pulled, now))
            show(session, player)
            is_over = session.is_over(now)

        try:
            poll(step, lambda: _AUDIO_PAUSE if path else _PAUSE, lambda: is_over or stopped())
        finally:
            publish(session.finish(lsl.clock()))
    lsl.linger([outlet], _LINGER_SECONDS)
    return count
