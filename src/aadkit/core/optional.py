"""PyTorch, which aadkit installs without on the one platform that lacks it."""

import sys
from importlib import import_module
from typing import Any

from aadkit.core.errors import InputError
from aadkit.core.shell import command


def require_torch(user: str) -> Any:
    """Import torch, or say that ``user`` needs it and what works without."""
    try:
        return import_module("torch")
    except (ImportError, OSError) as error:
        install = command([sys.executable, "-m", "pip", "install", "torch>=2.11"])
        raise InputError(
            f"{user} needs PyTorch, which cannot be imported ({error}). Run: {install}\n"
            "There is no such PyTorch for Intel Macs. There, keep to the linear models (default, "
            "ridge, cca), any tracker but sgad, and any speech feature but wav2vec."
        ) from error
