"""Short sittings of a simulated listener, and what they leave in a folder."""

import soundfile
from places import ROOT
from scenes import voices

from aadkit import Listening

STORED = ROOT / "tests/fixtures/listener_v1"
SMALL = {"simulate": True, "speed": 1000, "channels": 4, "block": 5}  # as in the stored folder


def contents(folder):
    """Each file that is not hidden, by its path."""
    found = (path for path in folder.rglob("[!.]*") if ".aadkit" not in path.parts)
    return {path: path.read_bytes() for path in found if path.is_file()}


def write_stories(folder):
    """Three sound files, of two passages each and a little for a blind test."""
    first, second = voices(23).T
    for name, wave in zip("abc", (first, second, first[::-1]), strict=True):
        soundfile.write(folder / f"{name}.wav", 0.5 * wave / abs(wave).max(), 8000)
    return [folder / f"{name}.wav" for name in "abc"]


def record(steps, blocks=1, repeat=None):
    """No block waits for the fit of the last."""
    for _ in range(blocks):
        steps.calibrate(repeat)
        while steps.state()["doing"]:
            steps.wait(1)
    steps.wait()
    return steps.state()["calibration"]


def recorded_folder(folder, subject, stories, **handed):
    """A folder with two blocks of the first two stories, and any other ``handed`` file."""
    with Listening(folder, subject, **SMALL) as steps:
        for kind, path in {"story_1": stories[0], "story_2": stories[1], **handed}.items():
            steps.hand(kind, path)
        steps.connect()
        record(steps, 2)
    return folder
