"""Lists the amplifiers and sound devices that there are to choose from."""

from contextlib import suppress
from functools import partial
from typing import Any

from aadkit.core.errors import InputError
from aadkit.listening.settings import ListenSettings
from aadkit.live import devices


def available_equipment(settings: ListenSettings, look_again: bool) -> dict[str, Any]:
    """Return the EEG ``streams`` on LSL, and the stereo sound ``outputs`` and ``inputs``.

    ``lacks`` says why a kind cannot be listed, and ``scope`` where streams were sought. A
    simulation does without LSL. Only while no sound device is open may this ``look_again`` for new
    ones.
    """
    found: dict[str, Any] = {"streams": [], "scope": "", "outputs": [], "inputs": [], "lacks": []}
    streams, sound = partial(_streams, settings.network), partial(_devices, look_again)
    for find in [streams] * (not settings.simulate) + [sound] * (settings.speed == 1):
        try:
            found |= find()
        except InputError as error:
            found["lacks"].append(str(error))
    return found


def _streams(network: bool) -> dict[str, Any]:
    from aadkit.live import lsl

    scope = lsl.configure(network)
    streams = [
        {"name": o.name, "source_id": o.source_id, "about": f"{o.summary}; {o.origin}"}
        for o in lsl.available_streams()
    ]
    return {"streams": streams, "scope": scope.words}


def _devices(look_again: bool) -> dict[str, Any]:
    if look_again:
        devices.look_again()
    found = {}
    for kind in ("output", "input"):
        stereo = [device for device in devices.listed() if getattr(device, f"{kind}s") >= 2]
        with suppress(InputError):  # the system's own goes first
            usual = devices.find(None, kind, 2)
            stereo.sort(key=usual.__ne__)
        found[f"{kind}s"] = [
            {"number": d.number, "name": d.name, "about": d.system} for d in stereo
        ]
    return found
