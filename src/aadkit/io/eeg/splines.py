"""Spherical-spline interpolation from one cap to another, as MNE computes it."""

from collections.abc import Mapping

import numpy as np

from aadkit.core.attention import Array
from aadkit.core.channels import Position
from aadkit.io.eeg.montages import HEAD_RADIUS

_USUAL_CENTRE = (0.0, 0.0, 0.04)  # metres, in head coordinates
_FOR_A_FIT = 16  # electrodes


def on_sphere(places: Mapping[str, Position]) -> dict[str, Position]:
    """Put a cap's electrodes on a head-sized sphere around the origin.

    Caps differ in size and in where their coordinates begin, so each is first centred on the sphere
    that fits it best. A cap that is too small for that is taken to be in head coordinates.
    """
    points = np.array(list(places.values()))
    terms = np.column_stack([2 * points, np.ones(len(points))])
    centre = np.linalg.lstsq(terms, np.square(points).sum(axis=1))[0][:3]
    radius = np.linalg.norm(points - centre, axis=1).mean()
    if len(points) < _FOR_A_FIT or not 0.7 < radius / HEAD_RADIUS < 1.4:
        centre = np.array(_USUAL_CENTRE)
    points -= centre
    points *= HEAD_RADIUS / np.linalg.norm(points, axis=1, keepdims=True)
    return dict(zip(places, map(tuple, points.tolist()), strict=True))


def interpolation(sources: Array, targets: Array) -> Array:
    """Return the (source, target) interpolation matrix for (electrode, 3) points ``on_sphere``.

    MNE interpolates the targets as bad channels, in a recording with an impulse at each source.
    """
    import mne

    points = np.vstack([sources, targets])
    names = [str(n) for n in range(len(points))]
    with mne.use_log_level("error"):
        montage = mne.channels.make_dig_montage(
            dict(zip(names, points, strict=True)), coord_frame="head"
        )
        info = mne.create_info(names, 1.0, "eeg").set_montage(montage)
        info["bads"] = names[len(sources) :]
        impulses = mne.io.RawArray(np.eye(len(points), len(sources)), info)
        return np.asarray(impulses.interpolate_bads(origin=(0, 0, 0)).get_data()[len(sources) :].T)
