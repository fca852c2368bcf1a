"""Opens the decoders that ``evaluate`` is to test, and plans that test beside any training."""

from collections.abc import Sequence
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from aadkit.core.arguments import expect
from aadkit.core.errors import InputError
from aadkit.evaluation.runs.plan import Experiment, plan, plan_saved
from aadkit.evaluation.runs.saved import Saved
from aadkit.frontend.speech import FEATURES
from aadkit.models import MODELS
from aadkit.models.selection import choose_model
from aadkit.pipeline.config import Config, listed
from aadkit.pipeline.decoder import Decoder
from aadkit.pipeline.model_file import ModelFile
from aadkit.trackers import TRACKERS
from aadkit.trackers.base import Tracker

_OF_TRAINING = ("repeats", "minutes", "search", "borrow", "protocol", "folds")
_OF_THE_DECODER = ("window", "hop", "electrodes")


def plan_with_saved(
    decoder: Decoder | str | PathLike[str],
    subjects: Sequence[str],
    config: Config,
    model: Any,
    tracker: Any,
    separate: bool,
) -> list[Experiment]:
    """Plan the test of a saved decoder, and the training of any models that are named beside it.

    A file holds no code, so a model or a tracker of the user's own that it was fitted with is taken
    from those that are named. That one then only opens the file.

    Parameters
    ----------
    decoder
        A fitted decoder, or the path of its file, in which ``{subject}`` is filled in.
    subjects
        The listeners who are tested.
    config, model, tracker, separate
        As for ``plan``.
    """
    expect("decoder", decoder, Decoder | str | PathLike, "a fitted Decoder, or its file")
    models, trackers = _named(config, "model", model), _named(config, "tracker", tracker)
    if isinstance(decoder, Decoder):
        saved = Saved.of("The decoder", dict.fromkeys(subjects, decoder.parts))
    else:
        paths = {s: Path(fspath(decoder).replace("{subject}", s)) for s in subjects}
        own = _own_parts(ModelFile.read(paths[subjects[0]]), config, models, trackers)
        models = [given for given in models if given is not own["model"]]
        trackers = [given for given in trackers if given is not own["tracker"]]
        parts = {p: Decoder.load(p, device=config.device, **own).parts for p in set(paths.values())}
        saved = Saved.of(fspath(decoder), {subject: parts[p] for subject, p in paths.items()})
    if not models:
        _check_nothing_to_train(config, saved)
    trained = plan(config, models, trackers or "default", separate=separate) if models else []
    return [plan_saved(config, saved, trackers), *trained]


def _named(config: Config, name: str, given: Any) -> list[Any]:
    """Return the models or the trackers that the user named, which a default is not."""
    if given is None and name not in config.model_fields_set:
        return []
    return listed(getattr(config, name) if given is None else given)


def _own_parts(
    file: ModelFile, config: Config, models: Sequence[Any], trackers: Sequence[Any]
) -> dict[str, Any]:
    settings, tracker = file.header.settings, file.header.tracker.name
    same_model = (given for given in models if choose_model(given).name == settings.model)
    same_tracker = (t for t in trackers if TRACKERS.class_of(t, Tracker).__name__ == tracker)
    return {
        "model": None if settings.model in MODELS else next(same_model, None),
        "tracker": None if tracker in TRACKERS else next(same_tracker, None),
        "speech": None if settings.frontend.speech in FEATURES else config.frontend.get("speech"),
    }


def _check_nothing_to_train(config: Config, saved: Saved) -> None:
    """Refuse settings that would silently do nothing, since no model is trained."""
    usual, fitted = Config(), saved.learner.settings
    asked = [name for name in _OF_TRAINING if getattr(config, name) != getattr(usual, name)]
    asked += [
        name
        for name in _OF_THE_DECODER
        if name in config.model_fields_set
        and listed(getattr(config, name)) != [getattr(fitted, name)]
    ]
    if asked:
        raise InputError(
            f"A saved decoder is tested as it is, and {asked[0]} applies only to training. Leave "
            f"{asked[0]} out, or name a model to train beside it, as in --model default."
        )
