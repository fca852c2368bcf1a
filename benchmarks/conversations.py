"""Steering when people take turns or pause: from real EEG, and from two microphones to the ears.

Run: python benchmarks/conversations.py DATA_DIR OUT_DIR [envelopes] [ears] [chance]
DATA_DIR holds dtu/trials.csv, and sound/ with three readers and a measured office. The part `ears`
uses nothing that is particular to conversations, so it also runs on a decoder that knows of none.
"""

import logging
import sys
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from real_recordings import show, spread

import aadkit

sys.path.append(str(Path(__file__).parents[1] / "tests/helpers"))
from scenes import during, measured, noisy, read_speech
from talking import NULL_SCENES, conversation, gaps_in, null_trial, turns_of

WITHOUT = {"conversations": False, "frontend": {"active_level": False}}
STUDIES = 10
RATE, SECONDS, TRIALS, PLACES = 16000, 60, 8, (-60, -25, 25, 60)
# The talkers in the attended and in the other conversation, and the options of `conversation`.
SCENES = {
    "one against one": ((1, 1), {}),
    "a pair against one": ((2, 1), {}),
    "one against a pair": ((1, 2), {}),
    "two pairs": ((2, 2), {}),
    "a pair against one, leaking 15 dB down": ((2, 1), {"leak": -15}),
    "one against a pair, leaking 15 dB down": ((1, 2), {"leak": -15}),
    "the 3 s after a pause of 7 s": ((1, 1), {"pause": (20, 27)}),
    "a pair against one, unrelated EEG": ((2, 1), {"unrelated": True}),
}


def dealt(trial: aadkit.Trial, sizes: tuple, rng, pause=None, unrelated=False, **floor):
    """Give the envelope that was heard to one conversation, and a shifted copy to the other."""
    time = np.arange(len(trial.eeg)) / trial.eeg_rate
    heard = np.hstack(trial.streams)[np.arange(len(time)), trial.attention.at(time)].clip(0)
    other, eeg = np.roll(heard, rng.integers(len(time) // 4, 3 * len(time) // 4)), trial.eeg.copy()
    if pause:  # the EEG of the pause is from another time, and fits no stream
        rows = (time >= pause[0]) & (time < pause[1])
        heard, eeg[rows] = heard * ~rows, eeg[::-1][rows]
    voices = [
        envelope * turns_of(size, time, rng, at=time[gaps_in(envelope)])
        for envelope, size in zip((heard, other), sizes, strict=True)
    ]
    streams = conversation(np.vstack(voices), rng, **floor)
    attended = set(range(sizes[0]))
    return replace(trial, eeg=eeg[:: -1 if unrelated else 1], streams=streams, attended=attended)


def envelopes(data: Path, _: Path) -> None:
    """Each listener's decoders are fitted on ordinary trials, in three folds."""
    from aadkit.audio.benefit import steering_metrics, tally_gains
    from aadkit.audio.gain import GainControl, GainCurve, GainSettings
    from aadkit.core.pauses import speaking_at
    from aadkit.frontend.facts import TrialFacts

    study, sums = aadkit.load(data / "dtu/trials.csv"), defaultdict(Counter)
    kinds = {"without": (WITHOUT, "default"), "with": ({}, "default"), "hold": ({}, "hold")}
    for s, subject in enumerate(study.subjects):
        trials = list(study.select(subject))
        for fold, (kind, (config, rule)) in ((f, k) for f in range(3) for k in kinds.items()):
            decoder = aadkit.Decoder(config=config)
            decoder.fit([trial for n, trial in enumerate(trials) if n % 3 != fold])
            settings = GainSettings.of(9, 1, rule, True)
            for n, name in ((n, name) for n in range(fold, len(trials), 3) for name in SCENES):
                sizes, options = SCENES[name]
                scene = dealt(trials[n], sizes, np.random.default_rng([s, n]), **options)
                decisions, after = decoder.decode(scene), options.get("pause", (0, 0))[1]
                targets = GainControl(settings, scene.talkers, 1.0).step(decisions)
                time = np.arange(after, after + 3 if after else scene.duration, 0.05)
                gains = GainCurve.through(targets, decisions.time, settings, 1.0).at(time)
                members = scene.attention.members(time, 0, scene.talkers)
                speaking = speaking_at(TrialFacts.of(scene).pauses, time, scene.talkers)
                sums[name, kind, subject].update(tally_gains(gains, members, speaking, 0.05))
    table = pd.DataFrame(map(steering_metrics, sums.values()), pd.MultiIndex.from_tuples(sums))
    gain = (table["mean_gain_db"] / 100).groupby(level=[0, 1], sort=False).apply(spread)
    show("Mean gain in dB", gain.unstack().loc[list(SCENES), list(kinds)])
    show("Two pairs", table.loc["two pairs"].groupby(level=0, sort=False).mean().round(2))


def heard_benefit(sound: np.ndarray, sides: np.ndarray, attended: np.ndarray, late: int) -> float:
    """The mean dB of the attended side over the other, by regression in each half second."""
    found, step = [], RATE // 2
    for start in range(step, len(sound) - step, step):
        own = sides[start - late : start + step - late]
        powers = np.square(own).sum(axis=(0, 2))
        if powers.min() > 0.1 * powers.max():  # both sides are heard
            columns = own.swapaxes(1, 2).reshape(-1, 2)
            levels = np.linalg.lstsq(columns, sound[start : start + step].ravel())[0]
            found.append(np.diff(20 * np.log10(np.abs(levels)))[0] * (2 * attended[start] - 1))
    return float(np.mean(found))


def ears(data: Path, out: Path) -> None:
    """A pair on each side in the measured office, with five minutes to train and three to test."""
    rng, time = np.random.default_rng(0), np.arange(SECONDS * RATE) / RATE
    voices = []
    for n in range(TRIALS):
        readers = [read_speech(data, [(n + k) % 3], SECONDS, 9 * n + 23 * k) for k in range(4)]
        gates = np.vstack([turns_of(2, time, rng) for _ in range(2)]).T
        voices.append(np.hstack(readers) * gates * during(SECONDS, 0, SECONDS)[:, None])
    out.mkdir(parents=True, exist_ok=True)
    files = [out / f"side_{k}.wav" for k in (1, 2)]
    for path, side in zip(files, np.vstack(voices).reshape(-1, 2, 2).sum(axis=2).T, strict=True):
        soundfile.write(path, side, RATE)
    manifest = aadkit.simulate(out / "study", subjects=8, trials=TRIALS, strength=2, speech=files)
    rooms = [measured(data, four, PLACES).reshape(-1, 2, 2, 2).sum(axis=2) for four in voices]
    separated = [aadkit.separate(noisy(sides), RATE) for sides in rooms]
    study, rows = aadkit.load(manifest), []
    for subject in study.subjects:
        clean = list(study.select(subject))
        mixed = [replace(t, streams=(), separated=s) for t, s in zip(clean, separated, strict=True)]
        decoders = [aadkit.Decoder().fit(trials[:5]) for trials in (clean, mixed)]
        for n in range(5, TRIALS):
            dry, four = voices[n].reshape(-1, 2, 2).sum(axis=2)[..., None], list(voices[n].T)
            cases = {
                "two microphones": (decoders[1], mixed[n], rooms[n], RATE // 200),
                "a clean track of each talker": (
                    decoders[0],
                    replace(clean[n], streams=four),
                    dry,
                    0,
                ),
                "a clean track of each side": (decoders[0], clean[n], dry, 0),
            }
            for name, (decoder, trial, sides, late) in cases.items():
                path = out / "wav" / aadkit.steer(decoder, [trial], out / "wav")["steered"].item()
                found = heard_benefit(
                    soundfile.read(path)[0], sides, trial.attention.at(time), late
                )
                rows.append({"from": name, "subject": subject, "dB": found / 100})
    means = pd.DataFrame(rows).groupby(["from", "subject"], sort=False)["dB"].mean()
    show("Benefit at the ears", means.groupby("from", sort=False).apply(spread).to_frame())


def chance(*_: Path) -> None:
    """How often `evaluate` finds something in EEG without a response."""
    from aadkit.report.verdict import verdict_on

    rows = {}
    for name, scene in NULL_SCENES.items():
        counts, listeners = Counter(), []
        for study in range(STUDIES):
            trials = [null_trial(scene, study, s, n) for s in range(4) for n in range(6)]
            results = aadkit.evaluate(trials, folds=2, jobs=1)
            counts["decoded"] += verdict_on(results).finding.startswith("Attention was decoded")
            counts["a control failed"] += (results.table("controls")["verdict"] == "failed").any()
            listeners.append(results.table("listeners").assign(stated=results.design.chance))
        own = pd.concat(listeners)
        means = 100 * own[["stated", "accuracy"]].mean()
        rows[name] = {**means, "listeners %": 100 * (own["p"] <= 0.05).mean(), **counts}
    show(f"Of {STUDIES} studies", pd.DataFrame(rows).T.round(1))


if __name__ == "__main__":
    logging.getLogger("aadkit").setLevel(logging.ERROR)
    parts = {"envelopes": envelopes, "ears": ears, "chance": chance}
    for part in sys.argv[3:] or parts:
        parts[part](Path(sys.argv[1]), Path(sys.argv[2]))
