"""Checks a device before a study is entrusted to it."""

from collections.abc import Sequence

import pandas as pd

from aadkit.core import devices
from aadkit.core.arguments import as_names
from aadkit.core.errors import InputError
from aadkit.core.progress import with_progress
from aadkit.frontend.settings import SUBBANDS
from aadkit.models import MODELS
from aadkit.models.base import Shape
from aadkit.models.selection import choose_model
from aadkit.pipeline.config import Config

_CHANNELS, _TALKERS = 64, 2
_TOLERANCE = 1e-2  # of a gradient; float32 rounding is far below it, and a wrong kernel far above


def probe(device: str = "auto", model: str | Sequence[str] = ()) -> pd.DataFrame:
    """Train each network briefly on a device, at its published size, and compare it with the CPU.

    Parameters
    ----------
    device
        A torch device, such as ``"cuda"`` or ``"mps"``.
    model
        The names of the networks to try; by default all that are built in.

    Returns
    -------
    pandas.DataFrame
        For each ``network``: the ``device``, the relative ``difference`` of a gradient from the
        CPU's, whether that is within rounding (``agrees``), whether a run ``repeats`` bit for bit,
        and the ``windows_per_second`` of training on 64 channels.
    """
    config = Config.read(None, device=device, published=True)
    devices.check_device(config.device)
    found = devices.find_device(config.device)
    from aadkit.models.networks.trial_run import trial_run

    networks = [name for name in MODELS.built_in if MODELS[name].takes_objective]
    rows = []
    for name in with_progress(as_names("model", model) or networks, "Trying networks"):
        if not (chosen := choose_model(name)).family.takes_objective:
            raise InputError(f"{name} runs on no device. Choose among: {', '.join(networks)}.")
        settings = config.learner(chosen, "crf", window=1.0).settings
        frontend = settings.frontend
        bands = len(SUBBANDS) if frontend.subbands else 1
        features = frontend.components if frontend.speech == "wav2vec" else 1
        shape = Shape(_CHANNELS, settings.samples, features, _TALKERS, bands, frontend.rate)
        run = trial_run(chosen.family, settings, shape)
        agrees = run.difference < _TOLERANCE
        rows.append({"network": name, "device": str(found), "agrees": agrees, **run._asdict()})
    return pd.DataFrame(rows)
