"""Commands that make or look at data."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from aadkit.cli.terminal import output


def simulate(
    folder: Annotated[Path, Argument(metavar="DIR", help="The folder to write to.")],
    subjects: Annotated[int, Option(help="Listeners.")] = 4,
    trials: Annotated[int, Option(help="Trials for each listener.")] = 6,
    duration: Annotated[float, Option(help="Seconds in a trial.")] = 60,
    channels: Annotated[int, Option(help="EEG channels.")] = 64,
    rate: Annotated[float, Option(help="The EEG's sampling rate in Hz.")] = 128,
    talkers: Annotated[int, Option(help="Competing talkers.")] = 2,
    seed: Annotated[int, Option(help="The same seed gives the same study.")] = 0,
    switch_every: Annotated[float, Option(help="Mean seconds between switches; 0: none.")] = 30,
    strength: Annotated[float, Option(help="Size of the response; 1 is realistic.")] = 1,
    switch_trace: Annotated[
        float, Option(help="Size, relative to the noise, of an EEG burst after each switch.")
    ] = 0,
) -> None:
    """Write a simulated study: audio, EEG, events and DIR/trials.csv."""
    from aadkit.datasets import simulator

    manifest = simulator.simulate(
        folder,
        subjects=subjects,
        trials=trials,
        duration=duration,
        channels=channels,
        rate=rate,
        talkers=talkers,
        seed=seed,
        switch_every=switch_every,
        strength=strength,
        switch_trace=switch_trace,
    )
    output.print(f"Simulated {subjects * trials} trials. The manifest is {manifest}")
