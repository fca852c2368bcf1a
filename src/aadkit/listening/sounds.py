"""What a listener hears while they are decoded: the stories, or two talkers at microphones."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from aadkit.core.attention import Array
from aadkit.core.errors import InputError
from aadkit.listening.hardware import Hardware
from aadkit.live import devices


class Sound(NamedTuple):
    """Two talkers' source: its ``name`` in words, and a function to ``play`` it from a second."""

    name: str
    play: Callable[[float], None]


def sound_from(hardware: Hardware, microphones: str | None, stories: Callable[[], Array]) -> Sound:
    """Find the source that the user chose.

    Parameters
    ----------
    hardware
        The connected equipment.
    microphones
        The input device, or None for the stories. A simulation puts those in a room, for any name.
    stories
        It gives the (time, side) part of the stories that is to be played, if they are.
    """
    audio = hardware.audio
    if microphones is None:
        return Sound(
            "no sound" if hardware.is_dry_run else "the stories", partial(audio.play, stories())
        )
    if hardware.simulated:
        room = hardware.simulated.in_room(stories())
        return Sound("microphones in a simulated room", partial(audio.separate, room))
    if not hardware.device:
        raise InputError("Microphones need headphones. Connect with a sound device.")
    device = devices.find(microphones, "input", 2, beside=hardware.device)
    return Sound(f"the microphones {device.name}", partial(audio.separate, device))
