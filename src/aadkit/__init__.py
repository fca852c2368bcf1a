"""Decode and track auditory attention from EEG.

The names in ``__all__`` are the public interface. They load on first use, which keeps
``import aadkit`` and ``aadkit --help`` quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from aadkit.version import __version__

if TYPE_CHECKING:
    from aadkit.datasets import load
    from aadkit.datasets.simulator import simulate
    from aadkit.decoder import Decoder
    from aadkit.errors import InputError
    from aadkit.evaluation.results import Results
    from aadkit.export import export_onnx
    from aadkit.streaming import Stream
    from aadkit.trackers import Tracker
    from aadkit.trial import Decisions, Evidence, Trial
    from aadkit.workflows import evaluate

__all__ = [
    "Decisions",
    "Decoder",
    "Evidence",
    "InputError",
    "Results",
    "Stream",
    "Tracker",
    "Trial",
    "__version__",
    "evaluate",
    "export_onnx",
    "load",
    "simulate",
]

_HOMES = {
    "Decisions": "trial",
    "Decoder": "decoder",
    "Evidence": "trial",
    "InputError": "errors",
    "Results": "evaluation.results",
    "Stream": "streaming",
    "Tracker": "trackers",
    "Trial": "trial",
    "evaluate": "workflows",
    "export_onnx": "export",
    "load": "datasets",
    "simulate": "datasets.simulator",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'aadkit' has no attribute {name!r}")
    return getattr(import_module(f"aadkit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
