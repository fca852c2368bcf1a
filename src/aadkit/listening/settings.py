"""The settings that are fixed for a sitting, and the controls that may change at any time."""

from typing import Literal

from pydantic import Field, model_validator

from aadkit.core.options import Options

SIDES = ("left", "right")
_SIMULATION = ("speed", "strength", "channels")


class ListenSettings(Options):
    """The settings of a sitting.

    Attributes
    ----------
    simulate
        Whether a simulated listener takes the amplifier's place.
    network
        Whether the amplifier may be on another machine.
    speed, strength, channels
        A simulation's speed in multiples of real time, the size of its response, and its number of
        electrodes.
    seed
        The seed of a simulation.
    block, test
        The seconds of a calibration block, and of a blind test.
    """

    simulate: bool = False
    network: bool = False
    speed: float = Field(1.0, ge=1, le=1000)
    strength: float = Field(2.0, ge=0, le=100)
    channels: int = Field(64, ge=4, le=256)
    seed: int = Field(0, ge=0)
    block: float = Field(40.0, ge=5, le=300)
    test: float = Field(120.0, ge=40, le=1800)

    @model_validator(mode="after")
    def _only_in_simulation(self) -> "ListenSettings":
        given = [name for name in _SIMULATION if name in self.model_fields_set]
        if given and not self.simulate:
            raise ValueError(f"--{given[0]} is for a simulated listener; add --simulate")
        return self


class Controls(Options):
    """The listener's controls. Every sitting begins with the defaults, and so quietly.

    Attributes
    ----------
    volume, boost
        The overall level, and the most that a talker is raised, in dB.
    responsiveness
        How readily the tracker follows a switch.
    gain_rule
        The name of the gain rule: "default" follows how sure the decoder is, and "hold" holds.
    steered
        False for the plain sound.
    """

    volume: float = Field(-18.0, ge=-50, le=6)
    boost: float = Field(9.0, ge=1, le=18)
    responsiveness: Literal["quick", "usual", "steady"] = "usual"
    gain_rule: Literal["default", "hold"] = "default"
    steered: bool = True
