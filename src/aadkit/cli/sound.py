"""Commands that separate and steer sound."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import aadkit
from aadkit.cli import files, flags
from aadkit.cli.terminal import output, warn_if_useless
from aadkit.core.progress import log


def separate(
    mixture: Annotated[
        Path,
        Argument(
            metavar="MIXTURE", help="A sound file of microphones: left, right, then any others."
        ),
    ],
    out: flags.OutFolder,
    talkers: Annotated[int, Option(metavar="K", help="How many talk.")] = 2,
    separator: flags.Separator = None,
) -> None:
    """Write each talker as heard at the two ears, from left to right."""
    from aadkit.audio.separation.files import write_talkers
    from aadkit.audio.separation.guarded import choose_separator

    scene = write_talkers(mixture, out, talkers, choose_separator(separator))
    good = scene[scene["separated"] == 1].dropna()
    for k in range(1, talkers + 1 if len(good) else 0):
        low, middle, high = good[f"direction_{k}"].quantile([0.1, 0.5, 0.9])
        moved = f", moving between {low:+.0f}° and {high:+.0f}°" if high - low > 10 else ""
        output.print(f"Talker {k} is at {middle:+.0f}°{moved}.")
    share = scene["separated"].mean()
    own = f", by about {good['separation_db'].median():.0f} dB" if len(good) else ""
    output.print(f"They were separated for {share:.0%} of the time{own}.")
    if share < 0.5:
        log.warning(
            "For the rest, each file has an equal share of the microphones. Separation takes a few "
            "seconds of each talker, and 10° or more between them. Check --talkers."
        )
    output.print(f"Wrote {talkers} WAV files and scene.csv to {out}")


def steer(
    file: flags.ModelFile,
    data: flags.Data,
    out: flags.OutFolder,
    subject: flags.Subjects = None,
    reader: flags.ReaderOptions = None,
    separator: flags.Separator = None,
    sound: flags.Sound = None,
    boost: flags.Boost = 9.0,
    ramp: flags.Ramp = 1.0,
    gain_rule: flags.GainRule = None,
    constant_loudness: flags.ConstantLoudness = True,
    model: flags.OwnModel = None,
    tracker: flags.OwnTracker = None,
    speech: flags.OwnSpeech = None,
) -> None:
    """Write the steered sound, beside the plain mixture."""
    from aadkit.workflows.steer import describe_benefit

    decoder = files.open_model(file, data, model=model, tracker=tracker, speech=speech)
    warn_if_useless(decoder)
    study = flags.open_study(data, subject, reader, separator, sound)
    table = aadkit.steer(
        decoder,
        study,
        out,
        boost=boost,
        ramp=ramp,
        gain_rule=gain_rule,
        constant_loudness=constant_loudness,
    )
    output.print(describe_benefit(table))
    output.print(f"Wrote {len(table)} pairs of WAV files and steering.csv to {out}")


def devices() -> None:
    """List the sound devices."""
    import pandas as pd

    from aadkit.cli.terminal import show_table
    from aadkit.live.devices import listed

    if found := listed():
        show_table(pd.DataFrame(found).drop(columns="twin").rename(columns=str.capitalize))
    else:
        output.print("There is no sound device. Plug one in.")
