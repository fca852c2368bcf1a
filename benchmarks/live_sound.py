"""The whole live loop: two microphones, 64 channels at 500 Hz, and the default decoder.

Run: python benchmarks/live_sound.py device|hour [RATE]
"device" runs for a minute through PortAudio and LSL, on a sound card without hardware. "hour" runs
the same work without either, as fast as it goes.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import soundfile
from threadpoolctl import threadpool_limits

import aadkit
from aadkit.audio.separation.guarded import GuardedSeparator, choose_separator
from aadkit.io.files import resampled
from aadkit.live.audio_path import AudioPath
from aadkit.live.session import LiveSettings, Session
from aadkit.live.sources import StreamDescription

sys.path.append(str(Path(__file__).parents[1] / "tests/helpers"))
from loopback import Card


def memory() -> str:
    return f"{psutil.Process().memory_info().rss / 2**20:.0f} MB"


def hour(folder: Path, decoder: aadkit.Decoder, rate: int) -> None:
    trial = aadkit.load(folder, sound="streams")[0]
    mixture = resampled(soundfile.read(folder / "audio/story01_microphones.wav")[0], 8000, rate)
    sound = AudioPath(GuardedSeparator(choose_separator(), rate, 2, 2), rate, 0.3, microphones=2)
    session = Session(
        decoder,
        [StreamDescription("eeg", 500, 64, trial.channels)],
        LiveSettings(),
        print,
        0,
        sound,
    )
    blocks, began = mixture.reshape(-1, rate // 100, 2), time.process_time()
    for n in range(360_000):
        sound.render(blocks[n % len(blocks)], n / 100)
        if n % 10 == 9:
            rows = np.arange(5 * n - 45, 5 * n + 5)
            session.step([(trial.eeg[rows % len(trial.eeg)], rows / 500)], n / 100)
        if n + 1 in (30_000, 360_000):
            share = (time.process_time() - began) / (n / 100)
            print(f"After {n / 6000:.0f} min: {share:.1%} of a core, {memory()}", flush=True)


def device(folder: Path, decoder: aadkit.Decoder, rate: int) -> None:
    with Card(rate) as card:
        os.environ.update(card.environment)
        from aadkit.live.audio_settings import AudioSettings
        from aadkit.live.identity import Wanted
        from aadkit.live.run import run

        marks = []

        def show(session: Session, player: object) -> None:
            if not marks and session.time:
                card.play(folder / "audio/story01_microphones.wav")
            if session.time >= 10 * len(marks) + 1:
                marks.append((time.monotonic(), time.process_time(), player.load, player.dropouts))

        with subprocess.Popen([sys.executable, "-m", "aadkit", "replay", folder]) as replay:
            run(
                *(decoder, [Wanted("aadkit-eeg")], "attention", None, LiveSettings(duration=73)),
                tell=print,
                show=show,
                stopped=lambda: False,
                audio=AudioSettings(microphones=2, sound_rate=rate),
            )
            replay.terminate()
    wall, processor, _, dropouts = np.subtract(marks[-1], marks[1])
    print(
        f"{processor / wall:.1%} of a core; the callback's 99th percentile is {marks[-1][2]:.0%} "
        f"of its block; {dropouts:.0f} dropouts in {wall:.0f} s"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        size = {"subjects": 1, "trials": 3, "duration": 80, "rate": 500, "strength": 4}
        study = aadkit.load(aadkit.simulate(scratch, **size, room=0.3), sound="streams")
        work = {"hour": hour, "device": device}[sys.argv[1]]
        work(Path(scratch), aadkit.Decoder().fit(study[1:]), int(*sys.argv[2:] or [16000]))
