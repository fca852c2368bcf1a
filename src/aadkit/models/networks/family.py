"""The fitting and the restoring that all networks share."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from torch import nn

from aadkit.core.errors import InputError
from aadkit.core.options import Options
from aadkit.models.base import Family, Fit, FitTask, NothingToLearn, Shape, not_in_the_file
from aadkit.models.linear.forward import FRONTEND
from aadkit.models.networks.batches import WindowStore
from aadkit.models.networks.model import NetworkModel, find_device, load_weights
from aadkit.models.networks.training import Trainer, seeded
from aadkit.models.settings import FitSettings
from aadkit.models.windows import score_trial
from aadkit.store.arrays import Arrays, unnest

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
        model = restore(task.settings, task.shape, task.prior)
        model.switch_rate = None
        if task.prior:
            learning_rate = _FINE_TUNING_RATE * task.settings.training.learning_rate
            training = task.settings.training.model_copy(update={"learning_rate": learning_rate})
            task = replace(task, settings=task.settings.model_copy(update={"training": training}))
        return _train(model, task)

    return Family(
        options,
        fit,
        restore,
        defaults=_DEFAULTS | {"training": training},
        published=published,
        takes_objective=True,
        takes_prior=True,
        check=_check_device,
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


def _check_device(settings: FitSettings) -> None:
    if not settings.device.startswith("cuda"):  # a worker may have the GPU that this machine lacks
        find_device(settings.device)


def _train(model: NetworkModel, task: FitTask) -> Fit:
    trials, held_out = task.trials, task.trials.take([])
    if task.inner:
        trials, held_out = trials.take(task.inner[0].train), trials.take(task.inner[0].test)
    train, validation = (
        WindowStore(part, task.settings, model.device) for part in (trials, held_out)
    )
    if not len(train):
        raise NothingToLearn
    updates = task.settings.training.updates
    every_sample = (
        WindowStore(trials, task.settings, model.device, every_sample=True) if updates else None
    )
    trainer = Trainer(
        model, task.settings, train, validation, task.cache, task.key, every_sample or None
    )
    curve = trainer.train()
    return Fit(model, curve, [score_trial(model, task.settings, signals) for signals in held_out])
