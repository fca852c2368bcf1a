"""A small simulated study that shows the whole path in a few minutes."""

from pathlib import Path

from aadkit.config import Config
from aadkit.datasets import load
from aadkit.datasets.simulator import simulate
from aadkit.evaluation.execute import Workers
from aadkit.evaluation.plan import plan
from aadkit.evaluation.results import Results
from aadkit.workflows import conduct

_EPOCHS = 20
_NOTE = (
    f"To finish in minutes, this uses one listener and three folds, and ESCNet trains for "
    f"{_EPOCHS} epochs on a few minutes of EEG. The paper has 50 epochs on 50 minutes, so ESCNet "
    "may be near chance here."
)


def run_demo(folder: Path, workers: Workers, command: str) -> Results:
    """Simulate into ``folder/data``, and write the results to ``folder``."""
    study = load(simulate(folder / "data", subjects=1, trials=9, duration=60))
    config = Config(
        model=["ridge", "escnet"],
        objective=["ce", "crf"],
        tracker=["window", "hmm"],
        folds=3,
        epochs=_EPOCHS,
    )
    return conduct(study, plan(config), folder, workers, command, [_NOTE])
