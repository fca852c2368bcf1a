"""Model files of earlier versions, in today's terms. No other code knows of them.

Records and result folders hold the same settings and trackers, and upgrade them here.
"""

from typing import Any

import numpy as np

from aadkit.store.arrays import Arrays

Data = dict[str, Any]

# Settings that 0.1.0 did not have, with the values that do what it did.
_GENERAL = {
    "electrodes": None,
    "same_electrodes": False,
    "conversations": False,
    "from_first_label": False,
}
_FRONTEND = {"noisy": 0.0, "centre": 0.0, "active_level": False}
_TRAINING = {
    "updates": 0,
    "negatives": False,
    "average": 0,
    "warmup_share": 0.2,
    "crf_pace": 1.0,
    "most_held_out": 1.0,
}
_OPTIONS: dict[str, Data] = {
    "escnet": {"dropout": 0.0},
    "aadnet": {"initial": "xavier"},
    "lstm": {"scale": 1.0},
    "attn-gru": {"initial": "torch"},
    "cnnt": {"scale": 1.0, "depth": 10, "kernel": 64, "speech": "pointwise"},
    "multiband": {"scale": 1.0, "depth": 1, "dropout": 0.1},
}
_CORRELATION = (1.0, 0.25)  # the Norm of the default model's scores in 0.1.0
_RENAMED = {"separation": "d_prime", "separation_error": "d_prime_error"}  # of the default tracker


def upgrade(arrays: Arrays, header: Data) -> tuple[Arrays, Data]:
    """Return a model file's content as version 3 would hold it, with the same decisions.

    Version 1 has no verdict. Versions 1 and 2 have no fingerprints of the training trials, and
    no checksum. A file lists every setting that existed when it was written.
    """
    if header["format_version"] >= 3:
        return arrays, header
    settings, tracker = upgrade_settings(header["settings"]), header["tracker"]
    added = {f"provenance/{name}": np.zeros(0, np.int64) for name in ("marks", "audio", "names")}
    if settings["model"] == "default":
        added |= {"model/norm": np.array(_CORRELATION), "model/scatter": np.array(0.0)}
    if tracker["name"] == "default":
        fitted, unfitted = (upgrade_tracker(tracker[key]) for key in ("fitted", "unfitted"))
        # 0.1.0 decided by the chain alone. 0.2.0 saved such a tracker again with two nulls.
        plain = fitted.get("carry") is None
        fitted |= {"carry": 1.0, "nobody": 0.0, "chain_only": True} if plain else {}
        fitted |= {"faintest": 0.0}
        tracker = tracker | {"fitted": fitted, "unfitted": unfitted}
    changed = {"settings": settings, "tracker": tracker, "provenance_complete": False}
    return added | arrays, {"verdict": None} | header | changed


def upgrade_settings(settings: Data) -> Data:
    """Return the settings of a fit by 0.1.0 or 0.2.0, with none left to a default."""
    tables = {
        "options": _OPTIONS.get(settings["model"], {}) | settings["options"],
        "frontend": _FRONTEND | settings["frontend"],
        "training": _TRAINING | settings["training"],
    }
    return _GENERAL | settings | tables


def upgrade_tracker(fields: Data) -> Data:
    """Return the default tracker's fields from 0.1.0 or 0.2.0 under today's names."""
    return {_RENAMED.get(name, name): value for name, value in fields.items()}
