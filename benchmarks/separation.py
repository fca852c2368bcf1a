"""Separation of real speech in measured rooms, and decoding from it. The EEG is simulated.

Run: python benchmarks/separation.py DATA_DIR OUT_DIR [scenes] [events] [listeners]
DATA_DIR holds sound/, with three readers and the impulse responses of a dummy head.
"""

import sys
from functools import partial
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
import pyroomacoustics as pra
import soundfile
from pystoi import stoi
from real_recordings import show, spread
from scipy import signal

import aadkit

sys.path.append(str(Path(__file__).parents[1] / "tests/helpers"))
from scenes import during, gain, in_room, measured, noisy, on_wrong_output, panned, read_speech
from talking import turns_of

RATE, SECONDS, FROM = 16000, 40, 10
PAIRS = list(permutations(range(3), 2))


def auxiva(mixture: np.ndarray) -> np.ndarray:
    """Offline, with the frames of our own method, and projected back to each ear."""
    spectra = signal.stft(mixture, nperseg=4096, axis=0)[2].transpose(2, 0, 1)
    outputs = pra.bss.auxiva(spectra, n_iter=30, proj_back=False)
    ears = [outputs * pra.bss.projection_back(outputs, spectra[..., e]).conj() for e in (0, 1)]
    sound = signal.istft(np.stack(ears, axis=-1).transpose(2, 3, 1, 0))[1]
    return sound.transpose(2, 0, 1)[: len(mixture)]


def intelligibility(talkers: np.ndarray, images: np.ndarray, late: int = 0) -> float:
    """STOI at each talker's nearer ear."""
    rows = slice(FROM * RATE, len(images) - late)
    return np.mean([stoi(images[rows, k, k], talkers[late:][rows, k, k], RATE) for k in (0, 1)])


def judged(images: np.ndarray) -> dict[str, float]:
    mixture = noisy(images)
    found, peer = aadkit.separate(mixture, RATE), auxiva(mixture)
    ours = found.talkers

    def gains(talkers: np.ndarray, *span: float, **delay: float) -> list[float]:
        return [gain(x, mixture, images, RATE, *span, **delay) for x in (talkers, talkers[:, ::-1])]

    stretches = [gains(ours, start, start + 5) for start in range(FROM, SECONDS, 5)]
    return {
        "ours": gains(ours, FROM)[0],
        "AuxIVA": max(gains(peer, FROM, delay=0)),  # it is told which side is which
        "exchanged": sum(swapped > right + 1 for right, swapped in stretches),
        "passed through": 100 * (1 - found.scene.query(f"time > {FROM}")["separated"].mean()),
        "STOI plain": intelligibility(np.stack([mixture] * 2, axis=1), images),
        "STOI ours": intelligibility(ours, images, 80),
    }


def scenes(data: Path, _: Path) -> None:
    office = partial(measured, data)
    wide = partial(office, places=(-45, 45))
    cases = {
        "office, ±45°": wide,
        "the head turns 30° at 20 s": partial(wide, turn=30),
        "office, −20° and 55°": partial(office, places=(-20, 55)),
        "office, ±15°": partial(office, places=(-15, 15)),
        "office, 25° and 80°": partial(office, places=(25, 80)),
        "anechoic, ±45°": partial(wide, room="anechoic"),
        "simulated, RT60 0.9 s": partial(in_room, places=(-45, 45), reverberation=0.9, rate=RATE),
        "office, 70° and 85°": partial(office, places=(70, 85)),
    }
    rows = {}
    for name, place in cases.items():
        each = pd.DataFrame(
            judged(place(read_speech(data, pair, SECONDS, start=7 + 5 * n)))
            for n, pair in enumerate(PAIRS)
        )
        rows[name] = {
            "least": each["ours"].min(),
            **each.mean(),
            "exchanged": each["exchanged"].sum(),
        }
        print(name, each["ours"].round(1).tolist(), file=sys.stderr, flush=True)
    show("SI-SDR gain in dB, and STOI", pd.DataFrame(rows).T.round(2))


def with_third_voice(data: Path, order: tuple, start: int, place: int, after: float, pause: float):
    """The left of two talkers at ±30° pauses at 15 s, and the third speaks for 8 s."""
    speech = read_speech(data, order, SECONDS, start)
    speech[:, 0] *= 1 - during(SECONDS, 15, 15 + pause)
    speech[:, 2] *= during(SECONDS, 15 + after, 23 + after)
    return measured(data, speech, (-30, 30, place))


def with_pairs(data: Path, order: tuple, start: int) -> np.ndarray:
    rng, time = np.random.default_rng(start), np.arange(SECONDS * RATE) / RATE
    speech = np.hstack(
        [read_speech(data, order[n : n + 2], SECONDS, start + 38 * n) for n in (0, 1)]
    )
    speech *= np.vstack([turns_of(2, time, rng) for _ in range(2)]).T
    return measured(data, speech, (-60, -25, 25, 60)).reshape(-1, 2, 2, 2).sum(axis=2)


def events(data: Path, _: Path) -> None:
    """What happens in real rooms. A third voice counts as noise."""

    def two(order: tuple, start: int) -> np.ndarray:
        return read_speech(data, order[:2], SECONDS, start)

    third = partial(with_third_voice, data)
    cases = {
        "a third voice at 70°, 5 s into a pause": partial(third, place=70, after=5, pause=14),
        "the same, 0.5 s into it": partial(third, place=70, after=0.5, pause=14),
        "a third voice at 0°, while both speak": partial(third, place=0, after=2, pause=0),
        "the head turns 60° at 20 s": lambda *own: measured(data, two(*own), (-30, 30), turn=60),
        "a pair on each side": partial(with_pairs, data),
        "panned by level, 9 dB to each side": lambda *own: panned(two(*own), (20, 70)),
    }
    rows = {}
    for name, make in cases.items():
        wrong, gains = [], []
        for n, order in enumerate(permutations(range(3))):
            mixture = noisy(images := make(order, 7 + 5 * n))
            talkers = aadkit.separate(mixture, RATE).talkers
            wrong += on_wrong_output(talkers, images[:, :2], RATE, 20, SECONDS - 1)
            gains.append(gain(talkers, mixture, images[:, :2], RATE, 30))
        rows[name] = {"wrong output %": 100 * np.mean(wrong), "gain from 30 s": np.mean(gains)}
    show("From 20 s on", pd.DataFrame(rows).T.round(1))


def listeners(data: Path, out: Path) -> None:
    """Six trials of a minute, one for each order of two readers, in the measured office."""
    speech = np.concatenate([read_speech(data, p, 60, 9 * n) for n, p in enumerate(PAIRS)])
    files = [out / f"talker_{k}.wav" for k in (1, 2)]
    out.mkdir(parents=True, exist_ok=True)
    for path, wave in zip(files, speech.T, strict=True):
        soundfile.write(path, wave, RATE)
    manifest = aadkit.simulate(out / "study", subjects=8, trials=6, speech=files)
    table = pd.read_csv(manifest, dtype=str)
    for n, part in enumerate(np.split(speech, len(PAIRS)), 1):
        mixture = noisy(measured(data, part, (-45, 45)))
        soundfile.write(
            out / f"study/audio/office{n:02}.wav", 0.9 * mixture / abs(mixture).max(), RATE
        )
    table.assign(mixture="audio/office" + table["trial"] + ".wav").to_csv(manifest, index=False)
    studies = {kind: aadkit.load(manifest, sound=kind) for kind in ("streams", "mixture")}
    accuracy, benefits = {}, {}
    for kind, study in studies.items():
        results = aadkit.evaluate(study, out / kind, tracker=["window", "default"], controls=False)
        rows = results.table("listeners")
        accuracy[kind] = rows.pivot(index="subject", columns="method", values="accuracy")
        heard = []
        for name in study.subjects:
            own = study.select(name)
            for train, test in [(own[:4], own[4:]), (own[2:], own[:2])]:
                heard.append(aadkit.steer(aadkit.Decoder().fit(train), test, out / "wav"))
        each = pd.concat(heard).groupby("subject")[["attended_gain_db", "benefit_db"]].mean()
        benefits[kind] = (each / 100).apply(spread)
    accuracy["difference"] = accuracy["mixture"] - accuracy["streams"]
    show("Accuracy", pd.DataFrame({k: rows.apply(spread) for k, rows in accuracy.items()}).T)
    show("dB, of a boost of 9", pd.DataFrame(benefits).T)


if __name__ == "__main__":
    for part in sys.argv[3:] or ["scenes", "events", "listeners"]:
        {"scenes": scenes, "events": events, "listeners": listeners}[part](
            Path(sys.argv[1]), Path(sys.argv[2])
        )
