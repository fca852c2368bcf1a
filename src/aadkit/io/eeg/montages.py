"""Electrode positions, from the file or from a standard montage.

A name alone does not give a position, since A1 may be an ear or BioSemi's vertex. So a montage is
recognised from all the names together.
"""

import re
from collections.abc import Collection, Mapping
from functools import cache
from itertools import compress

import numpy as np

from aadkit.core.attention import Array
from aadkit.core.channels import Position
from aadkit.core.errors import InputError

Cap = Mapping[str, Position | None]  # all that was recorded, with any position from the file
_TEN_FIVE = "colin27_1005"
_NUMBERED = (
    *(f"biosemi{count}" for count in (128, 160, 256)),
    *(f"GSN-HydroCel-{count}" for count in ("64_1.0", "65_1.0", 128, 129, 256, 257)),
)
# The least share of a numbered cap that must be there, and of the channels that it explains.
_MIN_MATCH = 0.85
HEAD_RADIUS = 0.095  # metres
_MASTOID_DISTANCE = 0.065  # metres; about as far as TP7 is from the mastoid
_EAR_DISTANCE = 0.075  # metres from the earlobe, which takes in FT7, T7, TP7 and P9
_EAR_ARRAY_DISTANCE = 0.09  # for a recording that has no others, which takes in P7 too
# In metres from the centroid. It is 0.04 for nine electrodes around FCz, and 0.09 for a whole cap.
_CLUSTER_RADIUS = 0.05
_MIDLINE = 0.01  # metres to either side, within which an electrode belongs to neither
_EAR_NAMES = (
    r"(?:ex?|ceegrid.?)?([lr])(?:e|eft|ight)?[ _-]?\d\d?[ab]?",  # L4, R04b, ER1, Left1
    r"e([lr])[a-z]\d?(?:-e\1[a-z]\d?)?",  # in the ear: ELA, or the pair ELA-ELB
    r"(?:in.?)?ear.?([lr])(?:eft|ight)?(?![a-z]).*",
    r"([lr])(?:eft|ight)?.?ear.*",
)
LEFT, RIGHT = "left", "right"


def locate(cap: Cap) -> dict[str, Position]:
    """Return the position in metres of each channel that has one.

    The file's positions are used if it has them for most channels. Otherwise they come from the
    standard montage that the names match as a whole.
    """
    given = {name: position for name, position in cap.items() if position}
    if len(set(given.values())) >= max(2, _MIN_MATCH * len(cap)):
        radius = float(np.median(np.linalg.norm(list(given.values()), axis=1)))
        # The file's positions may be in any unit.
        scale = 1.0 if 0.5 < radius / HEAD_RADIUS < 2 else HEAD_RADIUS / radius
        return {name: (scale * x, scale * y, scale * z) for name, (x, y, z) in given.items()}
    known = _montage(name) if (name := recognise(cap)) else {}
    return {name: known[plain_name(name)] for name in cap if plain_name(name) in known}


def seen_from_above(place: Position, rim: float = 0.0) -> tuple[float, float]:
    """Return the azimuthal equidistant projection of a position, with the nose at the top.

    The circle of radius 1 runs around the head at ``rim`` metres above the ears.
    """
    right, front, up = place
    radius = np.arctan2(np.hypot(right, front), up - rim) / (np.pi / 2)
    angle = np.arctan2(front, right)
    return float(radius * np.cos(angle)), float(radius * np.sin(angle))


def recognise(names: Collection[str]) -> str:
    """Return MNE's name for the standard montage with these channels, or "" if there is none."""
    keys = set(map(plain_name, names))
    jaccard = {n: len(keys & set(_montage(n))) / len(keys | set(_montage(n))) for n in _NUMBERED}
    best = max(jaccard, key=jaccard.__getitem__)
    if jaccard[best] >= _MIN_MATCH:
        return best
    standard = 2 * len(keys & set(_montage(_TEN_FIVE))) >= len(keys)
    return _TEN_FIVE if standard and not is_numbered(names) else ""


def numbered_cap(names: Collection[str]) -> str:
    """Return MNE's name for the cap with these channels if it counts them through, or else ""."""
    return name if (name := recognise(names)) in _NUMBERED else ""


def is_numbered(names: Collection[str]) -> bool:
    """Tell whether the electrodes are counted through, as A1, A2, A3, and not named by place."""
    return not {"a3", "a4", "b1", "b2", "c7"}.isdisjoint(map(plain_name, names))


def near_mastoids(cap: Cap, among: Collection[str]) -> tuple[str, ...]:
    """Return the electrodes beside the left and the right mastoid, or none unless both have one.

    Only the electrodes ``among`` these lower-case names are considered.
    """
    places, found = {n: place for n, place in locate(cap).items() if n.casefold() in among}, []
    for side in ("m1", "m2"):
        distances = _distances(places, side)
        if distances.min(initial=np.inf) < _MASTOID_DISTANCE:
            found.append(list(places)[distances.argmin()])
    return tuple(found) if len(found) == 2 else ()


def around_ears(cap: Cap) -> list[str]:
    """Return the electrodes that lie around either ear, and refuse a cap that has none."""
    if not (found := _at_ears(cap)):
        raise InputError("No electrode is known to lie around the ears. Give their names.")
    return found


def _at_ears(cap: Cap, distance: float = _EAR_DISTANCE) -> list[str]:
    places = locate(cap)
    near = np.minimum(_distances(places, "a1"), _distances(places, "a2")) < distance
    return [*compress(places, near), *(n for n in cap if n not in places and named_ear(n))]


def named_ear(name: str) -> str:
    """Return ``LEFT`` or ``RIGHT`` for a name that ear-EEG gives an electrode, and otherwise ""."""
    matches = filter(None, (re.fullmatch(pattern, plain_name(name)) for pattern in _EAR_NAMES))
    return next((LEFT if match[1] == "l" else RIGHT for match in matches), "")


def sides(cap: Cap) -> dict[str, str]:
    """Return ``LEFT`` or ``RIGHT`` for each electrode whose name or position shows its side."""
    lateral = {name: x for name, (x, _, _) in locate(cap).items() if abs(x) > _MIDLINE}
    named = {name: side for name in cap if (side := named_ear(name))}
    return {name: LEFT if x < 0 else RIGHT for name, x in lateral.items()} | named


def are_close(cap: Cap, names: Collection[str]) -> bool:
    """Tell whether these electrodes are known to be ear-EEG, or to lie together on the scalp."""
    by_name = sum(bool(named_ear(name)) for name in names) >= _MIN_MATCH * len(names)
    if by_name or len(_at_ears(cap, _EAR_ARRAY_DISTANCE)) >= _MIN_MATCH * len(cap):
        return True
    places = np.array([place for name, place in locate(cap).items() if name in names])
    return len(places) >= _MIN_MATCH * len(names) and bool(
        places.var(axis=0).sum() < _CLUSTER_RADIUS**2
    )


def _distances(places: Mapping[str, Position], landmark: str) -> Array:
    """Return the (place,) metres from a point of the 10-5 system, with all put on one sphere."""
    points = np.array([_montage(_TEN_FIVE)[landmark], *places.values()])
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    return np.asarray(HEAD_RADIUS * np.linalg.norm(points[1:] - points[0], axis=1))


def plain_name(name: str) -> str:
    """Strip a name's decorations, such as EDF's ``EEG Cz-REF`` and ``Cz..``, or ``1-A1``."""
    key = name.casefold().removeprefix("eeg").removeprefix("1-").removesuffix("-ref")
    return key.strip(" ._")


@cache
def _montage(name: str) -> dict[str, Position]:
    import mne

    montage = mne.channels.make_standard_montage(name)
    info = mne.create_info(montage.ch_names, 1.0, "eeg").set_montage(montage, verbose="error")
    return {
        plain_name(channel["ch_name"]): tuple(channel["loc"][:3].tolist())
        for channel in info["chs"]
    }
