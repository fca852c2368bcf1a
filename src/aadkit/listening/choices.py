"""Lists the amplifiers and sound devices that there are to choose from."""

from functools import partial
from typing import Any

from aadkit.core.errors import InputError
from aadkit.listening.settings import ListenSettings
from aadkit.live import devices
from aadkit.live.devices import Device
from aadkit.live.sources import may_be_eeg


def available_equipment(settings: ListenSettings, headphones: Device | None) -> dict[str, Any]:
    """Return the ``streams`` on LSL that may be EEG, and the stereo ``outputs`` and ``inputs``.

    ``lacks`` says why a kind cannot be listed, and ``scope`` where streams were sought. A
    simulation does without LSL. While ``headphones`` are open, PortAudio is not restarted, and the
    inputs are those that open together with them.
    """
    found: dict[str, Any] = {"streams": [], "scope": "", "outputs": [], "inputs": [], "lacks": []}
    streams, sound = partial(_streams, settings.network), partial(_devices, headphones)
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
        if may_be_eeg(o.kind)
    ]
    return {"streams": streams, "scope": scope.words}


def _devices(headphones: Device | None) -> dict[str, Any]:
    known = devices.listed(look_again=not headphones)
    inputs = devices.microphones_for(headphones) if headphones else known
    return {"outputs": _stereo(known, "output"), "inputs": _stereo(inputs, "input")}


def _stereo(known: list[Device], kind: str) -> list[dict[str, Any]]:
    """Describe the devices with two channels of this kind, with the system's own first."""
    usual = devices.usual(kind)
    return [
        {
            "label": device.label,
            "number": device.number,
            "name": device.name,
            "about": device.system,
        }
        for device in sorted(known, key=lambda device: device.number != usual)
        if device.channels(kind) >= 2
    ]
