"""Topographic maps of the scalp, drawn by MNE."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from aadkit.core.channels import Position

FEWEST_ELECTRODES = 8  # with a known place, for a map


def _with_positions(values: pd.Series, places: Mapping[str, Position]) -> tuple[pd.Series, Any]:
    """Return the values of the channels that have a position, and MNE's ``Info`` for them.

    Channels at one position, such as T3 and T7 or Cz and CZ, are averaged.
    """
    import mne

    spots = values.groupby(lambda name: str(places[name]) if name in places else None).mean()
    positions = {str(place): np.array(place) for place in places.values()}
    montage = mne.channels.make_dig_montage(positions, coord_frame="head")
    info = mne.create_info(list(spots.index), 1.0, "eeg")
    return spots, info.set_montage(montage, verbose="error")


def can_map(channels: Any, places: Mapping[str, Position]) -> bool:
    """Return whether enough of these channels have a position for a topographic map."""
    return len({places[name] for name in channels if name in places}) >= FEWEST_ELECTRODES


def topomap(ax: Any, values: pd.Series, places: Mapping[str, Position], most: float) -> Any:
    """Draw a topographic map from −``most`` (blue) to ``most``, and return it for a colour bar."""
    import mne

    spots, info = _with_positions(values, places)
    image, _ = mne.viz.plot_topomap(
        spots.to_numpy(), info, axes=ax, vlim=(-most, most), contours=0, sensors=False, show=False
    )
    return image
