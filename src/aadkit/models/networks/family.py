"""The fitting and the restoring that all networks share."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from torch import nn

from aadkit.core.devices import computing, find_device, seeded
from aadkit.core.errors import InputError
from aadkit.core.options import Options
from aadkit.frontend.signals import LazyList, Signals
from aadkit.models.base import Family, Fit, FitTask, NothingToLearn, Shape, not_in_the_file
from aadkit.models.linear.forward import FRONTEND
from aadkit.models.networks.batches import WindowStore
from aadkit.models.networks.model import NetworkModel, load_weights
from aadkit.models.networks.training import Trainer
from aadkit.models.settings import FitSettings
from aadkit.models.windows import score_trial
from aadkit.store.arrays import Arrays, unnest
from aadkit.store.digests import digest

_FINE_TUNING_RATE = 0.1  # of the learning rate, so that minutes of data do not erase a prior
OptionsT = TypeVar("OptionsT", bound=Options)
_DEFAULTS = {"frontend": {"rate": 64, **FRONTEND}}
_PAPERS_TRAINING = {
    "epochs": 50,
    "updates": 0,
    "batch": 0,
    "negatives": False,
    "patience": 0,
    "learning_rate": 1e-3,
    "weight_decay": 1e-4,
    "average": 0,
    "warmup_share": 0.2,
    "crf_pace": 1.0,
    "most_held_out": 1.0,
}


def as_published(
    frontend: dict[str, Any], options: dict[str, Any], **training: Any
) -> dict[str, Any]:
    """Return the settings that a network has in its paper.

    Parameters
    ----------
    frontend, options
        The paper's front end and sizes.
    **training
        The training settings in which it differs from what both papers share.
    """
    return {"frontend": frontend, "options": options, "training": _PAPERS_TRAINING | training}


def network_family(
    build: Callable[[Shape, OptionsT], nn.Module],
    options: type[OptionsT],
    published: dict[str, Any] | None,
    **training: Any,
) -> Family:
    """Return the registry entry of a network.

    Parameters
    ----------
    build
        A function from a shape and options to an untrained module.
    options
        The class of its options. With their defaults it learns from minutes of data.
    published
        What ``as_published`` gives, if it has a paper.
    **training
        The training settings in which it differs from the defaults.
    """

    def restore(settings: FitSettings, shape: Shape, arrays: Arrays) -> NetworkModel:
        device = find_device(settings.device)
        with seeded(settings.seed, device):
            module = build(shape, options.parse(settings.options)).to(device)
        if arrays:  # none gives the untrained network
            load_weights(module, unnest("weights", arrays))
        rate = arrays["switch_rate"].item() if "switch_rate" in arrays else None
        return NetworkModel(module, device, rate)

    def fit(task: FitTask) -> Fit:
        training, held_out = task.trials, task.trials.take([])
        if task.inner:
            training, held_out = (
                training.take(task.inner[0].train),
                training.take(task.inner[0].test),
            )
        # The key holds what it learns from, and no more, so other protocols and devices find it.
        if found := task.cache.get(key := digest("trained", task.key, task.settings.key)):
            model, curve = restore(task.settings, task.shape, found[0]), found[1]["curve"]
        else:
            model = restore(task.settings, task.shape, task.prior)
            with computing(model.device):
                trainer = _trainer(model, task, training, held_out)
                curve = trainer.train()
            task.cache.put(key, model.arrays(), {"curve": curve})
            trainer.drop_checkpoint()
        return Fit(model, curve, [score_trial(model, task.settings, own) for own in held_out])

    return Family(
        options,
        fit,
        restore,
        defaults=_DEFAULTS | {"training": training},
        published=published,
        takes_objective=True,
        takes_prior=True,
    )


def own_network_family(network: Any) -> Family:
    """Return the Family of a user's module, or of their function that builds one from a Shape."""

    def build(shape: Shape, options: Options) -> nn.Module:
        if network is None:
            raise not_in_the_file("a network")
        # Each fit gets its own copy, so that no fold starts from another's training.
        module = copy.deepcopy(network) if isinstance(network, nn.Module) else network(shape)
        if not isinstance(module, nn.Module):
            raise InputError("Give a torch.nn.Module, or a function that builds one from a shape.")
        return module

    family = network_family(build, Options, published=None)
    reads_speech = getattr(network, "reads_speech", True)
    return replace(family, defaults={"training": _PAPERS_TRAINING}, reads_speech=reads_speech)


def _trainer(
    model: NetworkModel, task: FitTask, training: LazyList[Signals], validation: LazyList[Signals]
) -> Trainer:
    settings, model.switch_rate = task.settings, None
    if task.prior:
        slower = {"learning_rate": _FINE_TUNING_RATE * settings.training.learning_rate}
        settings = settings.model_copy(
            update={"training": settings.training.model_copy(update=slower)}
        )
    trials = WindowStore(training, settings, model.device, bool(settings.training.updates))
    if not len(trials):
        raise NothingToLearn
    validating = WindowStore(validation, settings, model.device)
    return Trainer(model, settings, trials, validating, task.cache, task.key)
