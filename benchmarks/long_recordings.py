"""From a BDF of 64 channels at 512 Hz and two talkers at 44.1 kHz to decisions: the processor time
and peak memory of whole commands, on one thread.

Run: python benchmarks/long_recordings.py OUT_DIR [speed | peer | memory[=HOURS]]...

The recordings take 1 GB of OUT_DIR for each hour.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import soundfile

HERE = Path(__file__).parents[1]
EEG_RATE, SOUND_RATE, CHANNELS = 512, 44100, 64
SWITCH_MINUTES = 5


def bdf_header(seconds: int) -> bytes:
    """Records of one second, in steps of 1/32 µV, and then BioSemi's trigger channel."""
    count, most = CHANNELS + 1, 2**23
    start = ["BIOSEMI", "", "", "01.01.24", "10.00.00", 256 * (count + 1), "24BIT", seconds, 1]
    fields = list(zip([*start, count], [7, 80, 80, 8, 8, 8, 44, 8, 8, 4], strict=True))
    eeg = ["", "uV", -most // 32, most // 32 - 1, -most, most - 1, "", EEG_RATE, ""]
    status = ["Status", "", "Boolean", -most, most - 1, -most, most - 1, "", EEG_RATE, ""]
    signals = [[f"E{n + 1}", *eeg] for n in range(CHANNELS)] + [status]
    for place, width in enumerate([16, 80, 8, 8, 8, 8, 8, 80, 8, 32]):
        fields += [(signal[place], width) for signal in signals]
    return b"\xff" + "".join(f"{value!s:{width}}" for value, width in fields).encode()


def minute(rng: np.random.Generator, attended: int, begins: bool) -> tuple[bytes, np.ndarray]:
    """A minute of BDF records, and (talker, time) noise with the rhythm of syllables. The EEG is
    noise on an offset, with a response to the attended talker's loudness 0.1 s later."""
    syllables = np.maximum(rng.standard_normal((2, 60 * 8 + 1)), 0.05)

    def loudness(talker: int, rate: int, delay: float = 0.0) -> np.ndarray:
        times = np.arange(60 * rate) / rate - delay
        return np.interp(8 * times, np.arange(syllables.shape[1]), syllables[talker])

    sound = [0.3 * loudness(k, SOUND_RATE) * (rng.random(60 * SOUND_RATE) - 0.5) for k in (0, 1)]
    places = np.cos(np.arange(CHANNELS + 1))[:, None]
    counts = 2000 * rng.random((CHANNELS + 1, 60 * EEG_RATE), np.float32) + 1e5 * places
    counts += 12 * places * loudness(attended, EEG_RATE, 0.1)
    counts[-1] = 7 * begins * (np.arange(60 * EEG_RATE) < 5)
    records = np.ascontiguousarray(counts.reshape(-1, 60, EEG_RATE).swapaxes(0, 1), "<i4")
    return records.view(np.uint8).reshape(-1, 4)[:, :3].tobytes(), np.array(sound)


def record(out: Path, trials: int, minutes: int) -> Path:
    """One BDF in which trigger 7 starts each trial, and a WAV file for each trial and talker."""
    folder, rng, rows = out / f"{trials}x{minutes}", np.random.default_rng(0), []
    if (manifest := folder / "trials.csv").exists():
        return manifest
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "eeg.bdf").open("wb") as bdf:
        bdf.write(bdf_header(60 * minutes * trials))
        for n in range(1, trials + 1):
            names = [f"{n}-{k}.wav" for k in (1, 2)]
            talkers = [soundfile.SoundFile(folder / name, "w", SOUND_RATE, 1) for name in names]
            attended = (n + np.arange(minutes) // SWITCH_MINUTES) % 2
            for now, talker in enumerate(attended):
                records, sound = minute(rng, talker, begins=not now)
                bdf.write(records)
                for file, samples in zip(talkers, sound, strict=True):
                    file.write(samples)
            for file in talkers:
                file.close()
            events = pd.DataFrame({"onset": 60 * np.arange(minutes), "attended": attended + 1})
            events.to_csv(folder / f"{n}.csv", index=False)
            rows.append([1, n, "eeg.bdf", 7, n, *names, f"{n}.csv"])
    columns = "subject trial eeg trigger occurrence stream_1 stream_2 attended".split()  # noqa: SIM905
    pd.DataFrame(rows, columns=columns).to_csv(manifest, index=False)
    return manifest


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    said: str

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.megabytes:.0f} MB"


def cost(*arguments: object) -> Cost:
    """Of Python with these arguments."""
    settings = os.environ | {"OMP_NUM_THREADS": "1"}
    with tempfile.TemporaryFile("w+") as output:
        command = [sys.executable, *map(str, arguments)]
        child = subprocess.Popen(command, stdout=output, stderr=output, env=settings)
        _, status, usage = os.wait4(child.pid, 0)
        output.seek(0)
        said = output.read()
    if status:
        sys.exit(f"Failed: {' '.join(command)}\n{said}")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, said)


def fit_and_decode(manifest: Path) -> dict[str, Cost]:
    with tempfile.TemporaryDirectory(dir=manifest.parent) as folder:
        model, table = Path(folder, "model.aad"), Path(folder, "decisions.csv")
        return {
            "fit": cost("-m", "aadkit", "fit", manifest, "--out", model),
            "decode": cost("-m", "aadkit", "decode", model, manifest, "--out", table),
        }


def speed(out: Path) -> None:
    for work, spent in fit_and_decode(record(out, trials=6, minutes=10)).items():
        print(f"{work}, an hour in six trials: {spent}")


def peer(out: Path) -> None:
    manifest = record(out, trials=6, minutes=10)
    script = cost(HERE / "benchmarks/mne_and_mtrf.py", manifest)
    print(f"MNE and mTRFpy: {script}; {script.said.splitlines()[-1]}", flush=True)
    for model in ("ridge", "default"):
        with tempfile.TemporaryDirectory(dir=out) as folder:
            options = ["--model", model, "--tracker", "window", "--no-controls", "--jobs", 1]
            ours = cost("-m", "aadkit", "evaluate", manifest, "--out", folder, *options)
            accuracy = pd.read_csv(Path(folder, "summary.csv"))["accuracy"].item()
        print(f"{model}: {ours}; accuracy {accuracy:.3f}; {script.seconds / ours.seconds:.1f}×")


def memory(out: Path, hours: str = "12") -> None:
    manifest = record(out, trials=1, minutes=round(60 * float(hours)))
    for work, spent in fit_and_decode(manifest).items():
        print(f"{work}, one trial of {hours} h: {spent}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, peer, memory)}
    for name, *given in (word.split("=") for word in sys.argv[2:] or parts):
        parts[name](Path(sys.argv[1]), *given)
