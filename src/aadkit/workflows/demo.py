"""A small simulated study that shows the whole path in a few minutes."""

from importlib.util import find_spec
from os import PathLike
from pathlib import Path

from aadkit.audio.gain import GainSettings
from aadkit.core.arguments import as_path
from aadkit.core.progress import log
from aadkit.datasets import load
from aadkit.evaluation.results import Results
from aadkit.evaluation.runs.plan import plan
from aadkit.evaluation.runs.runner import run_study
from aadkit.evaluation.runs.workers import Workers
from aadkit.pipeline.config import Config
from aadkit.pipeline.decoder import Decoder
from aadkit.report.folder import claim_results, publish
from aadkit.report.sections import analyse
from aadkit.simulation.simulator import simulate
from aadkit.store.output import Output
from aadkit.workflows import steer as steering
from aadkit.workflows.evaluate import annotated

_STUDY = {"subjects": 3, "trials": 10, "duration": 60}
_EPOCHS = 10
_ROOM = 0.3  # seconds of reverberation, as in an office
_LINEAR = [  # model, objective, trackers
    ("default", None, ["window", "default"]),
    ("ridge", None, ["window", "hmm"]),
]
_NETWORKS = [
    ("escnet", "ce", ["window", "hmm", "ema", "sgad"]),
    ("escnet", "crf", ["window", "hmm"]),
]
_NOTE = (
    "To finish in minutes, this uses three listeners and two folds, and ESCNet trains on 4 minutes "
    "of EEG. Its paper has 50 minutes, with which CRF training shows its effect."
)
_NO_NETWORKS = "ESCNet and SGAD are left out, because PyTorch is not installed."


def demo(out: str | PathLike[str] = "demo", *, jobs: int | None = 1, command: str = "") -> Results:
    """Simulate a small study into ``out/data``, compare methods on it, and steer one trial.

    ``jobs`` and ``command`` are as for ``evaluate``.
    """
    folder, workers = as_path("out", out), Workers.for_device(jobs, None, "cpu")
    with claim_results(folder) as results, steering.claim_steering(folder / "audio") as audio:
        audio.reserve(steering.sound_file_names(1, "S01", "01").values())
        manifest = simulate(folder / "data", **_STUDY, room=_ROOM)
        return _run(manifest, results, audio, workers, command)


def _run(manifest: Path, output: Output, audio: Output, workers: Workers, command: str) -> Results:
    study = load(manifest, sound="streams")
    decoder = Decoder().fit(study.select(study.subjects[0])[1:])
    unseen = load(manifest, sound="mixture")[:1]
    steered = steering.steer_into(decoder, unseen, audio, GainSettings())
    heard = (
        "For headphones, the folder audio/ has one unseen trial twice: as two microphones got it "
        "in a room, and steered by the default decoder from those microphones alone. "
        + steering.describe_benefit(steered)
    )
    networks, note = (_NETWORKS, _NOTE) if find_spec("torch") else ([], _NO_NETWORKS)
    if not networks:
        log.warning(note)
    experiments = [
        experiment
        for model, objective, trackers in [*_LINEAR, *networks]
        for experiment in plan(
            Config(objective=objective, folds=2, epochs=_EPOCHS), model, trackers
        )
    ]
    results = analyse(run_study(study, experiments, output.folder, workers))
    publish(results := annotated(results, command, [note, heard]), output)
    return results
