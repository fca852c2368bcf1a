"""Options that several commands share. None leaves the choice to the config file or default."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from aadkit.audio.separation import SEPARATORS
from aadkit.core.errors import InputError
from aadkit.core.registry import Registry
from aadkit.frontend.speech import FEATURES
from aadkit.models import MODELS
from aadkit.trackers import TRACKERS

if TYPE_CHECKING:
    from aadkit.core.study import Study


def _choices(registry: Registry, example: str) -> str:
    return f"One of {', '.join(registry.built_in)}; an installed one; or your own as {example}."


MODEL_HELP = f"{_choices(MODELS, 'module:Name')} Add options as in ridge:max_lag=0.25."
TRACKER_HELP = f"{_choices(TRACKERS, 'module:Name')} Add options as in default:switch_every=20."
SPEECH_HELP = f"The speech feature. {_choices(FEATURES, 'module:name')}"
_AGAIN = "Your own {} that the model file was fitted with, since the file holds no code."

Data = Annotated[Path, Argument(metavar="DATA", help="A manifest, or a BIDS or dataset folder.")]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A file that `aadkit fit` wrote.")]
OutFolder = Annotated[Path, Option("--out", metavar="DIR", help="The folder to write to.")]
OutTable = Annotated[Path, Option("--out", metavar="CSV", help="The table of decisions to write.")]
Subjects = Annotated[
    list[str] | None, Option("--subject", metavar="ID", help="Only this listener. Repeatable.")
]
ReaderOptions = Annotated[
    list[str] | None,
    Option("--reader", metavar="KEY=VALUE", help="An option of a dataset's reader. Repeatable."),
]
Tracker = Annotated[str | None, Option(metavar="NAME", help=TRACKER_HELP)]
Speech = Annotated[str | None, Option(metavar="NAME", help=SPEECH_HELP)]
OwnModel = Annotated[str | None, Option(metavar="MODULE:NAME", help=_AGAIN.format("model"))]
OwnTracker = Annotated[str | None, Option(metavar="MODULE:NAME", help=_AGAIN.format("tracker"))]
OwnSpeech = Annotated[str | None, Option(metavar="MODULE:NAME", help=_AGAIN.format("feature"))]
Epochs = Annotated[int | None, Option(help="Epochs of a network.  [default: 10; published, 50]")]
Published = Annotated[
    bool, Option("--published", help="Give networks the papers' sizes, front end and training.")
]
ELECTRODES_HELP = "Use only the best N electrodes, chosen on the training trials."
Candidates = Annotated[
    str | None,
    Option(metavar="NAMES", help="Choose among these, as T7,T8,Cz; `ears` is those around them."),
]
Hop = Annotated[float | None, Option(help="Seconds from one window to the next.  [default: 1]")]
Seed = Annotated[int | None, Option(help="The same seed gives the same result.  [default: 0]")]
Device = Annotated[
    str | None,
    Option(help="For networks, SGAD and wav2vec: auto, cuda, mps and so on.  [default: cpu]"),
]
Precision = Annotated[
    str | None,
    Option(help="For training networks: float32 (default), or bfloat16, which can be faster."),
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run the folds on this Dask scheduler.")
]
Adapt = Annotated[
    bool, Option("--adapt", help="Keep learning each listener from the decisions, without labels.")
]
Separator = Annotated[
    str | None,
    Option(metavar="NAME", help=f"For microphones. {_choices(SEPARATORS, 'module:Name')}"),
]
_DEVICE = "A number or part of a name from `aadkit devices`.  [default: the system's]"
InputDevice = Annotated[str | None, Option(metavar="DEVICE", help=f"The microphones. {_DEVICE}")]
OutputDevice = Annotated[str | None, Option(metavar="DEVICE", help=f"The headphones. {_DEVICE}")]
SOUND_HELP = "Where a manifest has both: mixture (the default) or streams."
Sound = Annotated[str | None, Option(metavar="KIND", help=SOUND_HELP)]
BadChannels = Annotated[
    list[str] | None, Option(metavar="NAME", help="Decode without this channel. Repeatable.")
]
Boost = Annotated[float, Option(help="The most that a talker is raised, in dB.")]
GainRule = Annotated[
    str | None,
    Option(metavar="NAME", help="Who is raised: default, by how sure; hold; or module:Name."),
]
ConstantLoudness = Annotated[bool, Option(help="Keep the scene as loud when a talker is raised.")]
Ramp = Annotated[float, Option(help="Seconds from neutral to the full boost.")]
Network = Annotated[
    bool, Option("--network", help="Let LSL reach other machines, where anyone can read it.")
]
Controls = Annotated[
    bool | None, Option("--controls/--no-controls", help="Check for leaks.  [default: on]")
]
ConfigFile = Annotated[
    Path | None, Option("--config", metavar="FILE.toml", help="Further settings; flags win.")
]
Compare = Annotated[
    list[str] | None,
    Option(metavar="COLUMN", help="Test the effect of this column of the manifest. Repeatable."),
]
Adjust = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="A covariate for --compare. Repeatable.")
]
Jobs = Annotated[
    int | None,
    Option(help="Folds to run at once; -1 for all cores.  [default: up to 4, or one a card]"),
]


def reader_options(reader: list[str] | None) -> dict[str, str]:
    """Parse the KEY=VALUE pairs of --reader into a dict."""
    options = {}
    for pair in reader or []:
        key, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f"Cannot read --reader {pair!r}. Write it as KEY=VALUE.")
        options[key.strip().replace("-", "_")] = value.strip()
    if "subjects" in options:
        raise InputError("A reader has no option subjects. Choose listeners with --subject.")
    return options


def open_study(
    data: Path,
    subjects: list[str] | None,
    reader: list[str] | None,
    separator: str | None = None,
    sound: str | None = None,
) -> "Study":
    """Load the trials that DATA and these flags select."""
    from aadkit.datasets import load

    options = {"separator": separator, "sound": sound, **reader_options(reader)}
    return load(data, subjects=subjects or (), **options)


def listed(names: str | None) -> list[str]:
    """Split an option such as ``Cz, Pz`` at its commas or semicolons."""
    return [name.strip() for name in re.split("[,;]", names)] if names else []
