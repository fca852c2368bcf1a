"""Listing sound devices, and finding one by its identity: its name and its host API.

PortAudio numbers the devices afresh whenever it looks for them, so a number is never kept.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from aadkit.core.errors import InputError
from aadkit.live import portaudio

# These are no devices: they lead to whichever one the system prefers at the moment.
_ALIASES = ("default", "sysdefault", "pulse", "pipewire")
_ALIAS_PREFIXES = ("Microsoft Sound Mapper", "Primary Sound")


class Device(NamedTuple):
    """A sound device.

    Attributes
    ----------
    number
        Its place in the list that it was found in.
    name, system
        Its name, and its host API.
    inputs, outputs, rate
        Its numbers of channels, and its own sampling rate in Hz.
    twin
        Which it is of several that are alike, as in ", 1 of 2". So none stands in for another.
    """

    number: int
    name: str
    system: str
    inputs: int
    outputs: int
    rate: int
    twin: str = ""

    @property
    def label(self) -> str:
        """Its identity in words, by which it can be found again."""
        return f"{self.name} ({self.system}{self.twin})"

    @property
    def is_alias(self) -> bool:
        """Whether the system may move its sound to another device, as when one is unplugged."""
        return self.name in _ALIASES or self.name.startswith(_ALIAS_PREFIXES)

    def channels(self, kind: str) -> int:
        """Return its number of channels for "input" or for "output"."""
        return self.inputs if kind == "input" else self.outputs


def listed(look_again: bool = False) -> list[Device]:
    """List the devices that there were when PortAudio last started.

    To ``look_again`` restarts it, which closes any open device.
    """
    return portaudio.call(lambda library: _list(library, look_again))


def _list(library: Any, look_again: bool = False) -> list[Device]:
    if look_again:
        library._terminate()
        library._initialize()
    systems, alike = library.query_hostapis(), defaultdict(list)
    for found in library.query_devices():
        counts = found["max_input_channels"], found["max_output_channels"]
        name, system = found["name"], systems[found["hostapi"]]["name"]
        device = Device(found["index"], name, system, *counts, round(found["default_samplerate"]))
        alike[name, system, *map(bool, counts)].append(device)
    return sorted(
        device._replace(twin=f", {n} of {len(twins)}" * (len(twins) > 1))
        for twins in alike.values()
        for n, device in enumerate(twins, 1)
    )


def present_number(library: Any, device: Device, kind: str) -> int:
    """Return the number that an "input" or "output" device has now, on PortAudio's thread."""
    for now in _list(library):
        if now.label == device.label and now.channels(kind):
            return now.number
    raise InputError(f"The sound device {device.label} is not there. Plug it in again.")


def usual(kind: str, system: str | None = None) -> int:
    """Return the number of the default "input" or "output", of all or of one host API."""

    def ask(library: Any) -> int:
        apis = [api for api in library.query_hostapis() if api["name"] == system]
        return int(apis[0][f"default_{kind}_device"] if apis else library.default.device[kind])

    return portaudio.call(ask)


def find(wanted: str | None, kind: str, channels: int, beside: Device | None = None) -> Device:
    """Find a sound device.

    Parameters
    ----------
    wanted
        Its number, its label, or a part of its name. By default it is the system's.
    kind, channels
        "input" or "output", and the number of such channels that it must have.
    beside
        A device with which it is to be opened. PortAudio joins only those of one host API.
    """
    known = [device for device in listed() if device.channels(kind)]
    system = beside.system if beside else None
    found = _matching(str(usual(kind, system) if wanted is None else wanted), known)
    found = [device for device in found if device.system == system] or found
    if len(found) != 1:
        names = "; ".join(f"{device.number}: {device.label}" for device in found or known)
        problem = f"Several sound {kind}s are" if found else f"There is no sound {kind}"
        raise InputError(
            f"{problem}{'' if wanted is None else f' {wanted!r}'}. "
            + (f"Choose one of these: {names}." if known else "Plug one in.")
        )
    if (has := found[0].channels(kind)) < channels:
        raise InputError(
            f"The sound device {found[0].name} has {has} {kind} channel(s), and {channels} are "
            "needed. Choose another from `aadkit devices`."
        )
    if beside and found[0].system != system:
        raise InputError(
            f"{found[0].label} and {beside.label} cannot be opened together, since their host APIs "
            f"differ. Choose an {kind} on {system}."
        )
    return found[0]


def _matching(wanted: str, known: Sequence[Device]) -> list[Device]:
    text = wanted.strip().casefold()
    exact = [d for d in known if text in (str(d.number), d.label.casefold(), d.name.casefold())]
    return exact or [d for d in known if text in d.name.casefold() and not text.isdigit()]


def microphones_for(headphones: Device) -> list[Device]:
    """List the stereo inputs that can be opened together with these headphones, at their rate."""

    def takes_rate(library: Any, device: Device) -> bool:
        try:
            library.check_input_settings(device.number, 2, "float32", samplerate=headphones.rate)
        except library.PortAudioError:
            return False
        return True

    def ask(library: Any) -> list[Device]:
        same = (device for device in _list(library) if device.system == headphones.system)
        return [device for device in same if device.inputs >= 2 and takes_rate(library, device)]

    return portaudio.call(ask)
