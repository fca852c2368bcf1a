"""What is fixed for a sitting, and what the listener may change at any time."""

from typing import Literal

from pydantic import Field, model_validator

from aadkit.core.options import Options

SIDES = ("left", "right")
_SIMULATION = ("speed", "strength", "channels")


class ListenSettings(Options):
    """``block`` and ``test`` are the seconds of a calibration block and of a blind test. A
    simulation runs at ``speed`` times real time, with a response of this ``strength`` on so many
    ``channels``. With ``network``, the amplifier may be on another machine."""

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
    """``volume`` and ``boost`` are in dB. Every sitting begins with these, and so quietly."""

    volume: float = Field(-18.0, ge=-50, le=6)
    boost: float = Field(9.0, ge=1, le=18)
    responsiveness: Literal["quick", "usual", "steady"] = "usual"
    steered: bool = True
