"""Commands that run on Lab Streaming Layer."""

from contextlib import closing
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from aadkit.cli import flags
from aadkit.cli.terminal import interruptions, output, show_latency, warn_if_useless
from aadkit.core.display import first_few
from aadkit.core.errors import InputError

if TYPE_CHECKING:
    from aadkit.live.identity import Wanted

_EEG, _TALKERS = "aadkit-eeg", "aadkit-talkers"
Eeg = Annotated[str, Option(metavar="NAME", help="The EEG stream.")]
Talkers = Annotated[
    list[str] | None,
    Option(
        "--talker",
        metavar="NAME",
        help=f"One stream with all talkers, or repeat it for one each.  [default: {_TALKERS}]",
    ),
]


def _wanted(eeg: str, eeg_id: str | None, talkers: list[str], ids: list[str]) -> list["Wanted"]:
    """Return the streams to read, each with the LSL source_id that was given for it, if any."""
    from aadkit.live.identity import Wanted

    if len(ids) not in (0, 1, len(talkers)):
        raise InputError(
            f"--talker-source-id is given {len(ids)} times, for {len(talkers)} stream(s) of "
            "talkers. Give it once for all, or once for each --talker."
        )
    chosen = dict(zip(talkers, cycle(ids)))
    speech = [Wanted(name, chosen.get(name), False, "--talker-source-id") for name in talkers]
    return [Wanted(eeg, eeg_id, True, "--eeg-source-id"), *speech]


def live(
    file: flags.ModelFile,
    out: Annotated[Path | None, Option(metavar="CSV", help="A new file to log to.")] = None,
    eeg: Eeg = _EEG,
    talker: Talkers = None,
    eeg_source_id: Annotated[
        str | None, Option(metavar="ID", help="Take the EEG only from this LSL source_id.")
    ] = None,
    talker_source_id: Annotated[
        list[str] | None,
        Option(metavar="ID", help="Likewise for the talkers: once for all, or once for each."),
    ] = None,
    network: flags.Network = False,
    microphones: Annotated[
        int | None, Option(metavar="N", help="Separate N microphones, and play the steered sound.")
    ] = None,
    mixture: Annotated[
        Path | None, Option(metavar="FILE", help="Likewise, from a recording of microphones.")
    ] = None,
    talker_file: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Play and steer this talker. Repeatable.")
    ] = None,
    place: Annotated[
        list[float] | None, Option(metavar="DEGREES", help="Each file's azimuth; left is negative.")
    ] = None,
    talkers: Annotated[
        int | None, Option(metavar="K", help="Talkers at the microphones.  [default: as fitted]")
    ] = None,
    separator: flags.Separator = None,
    input_device: flags.InputDevice = None,
    output_device: flags.OutputDevice = None,
    sound_rate: Annotated[
        int | None, Option(metavar="HZ", help="The sound's rate.  [default: the device's]")
    ] = None,
    volume: Annotated[float | None, Option(metavar="DB", help="The volume.  [default: -9]")] = None,
    name: Annotated[str, Option(help="The stream to publish.")] = "aadkit-attention",
    channels: Annotated[
        str | None,
        Option(metavar="A,B,...", help="Name the EEG's columns in order. The rest are not used."),
    ] = None,
    bad_channel: flags.BadChannels = None,
    boost: flags.Boost = 9.0,
    ramp: flags.Ramp = 1.0,
    gain_rule: flags.GainRule = None,
    constant_loudness: flags.ConstantLoudness = True,
    adapt: flags.Adapt = False,
    wait: Annotated[float, Option(help="Seconds to look for the streams.")] = 30.0,
    patience: Annotated[float, Option(help="Seconds until a silent source is a fault.")] = 1.0,
    duration: Annotated[float | None, Option(help="Stop after this many seconds.")] = None,
    stop_after_silence: Annotated[
        float | None, Option(help="Stop when all sources have been silent for this many seconds.")
    ] = None,
    device: flags.Device = None,
    model: flags.OwnModel = None,
    tracker: flags.OwnTracker = None,
    speech: flags.OwnSpeech = None,
) -> None:
    """Decode LSL streams, publish probabilities and gains, and play the steered sound."""
    from aadkit.audio.gain import GainSettings
    from aadkit.core.options import merge
    from aadkit.live import lsl
    from aadkit.live.audio_settings import AudioSettings
    from aadkit.live.display import Display
    from aadkit.live.run import run
    from aadkit.live.session import LiveSettings
    from aadkit.pipeline.decoder import Decoder

    times = {"wait": wait, "patience": patience, "stop_after_silence": stop_after_silence}
    heard = merge(
        {"microphones": microphones, "mixture": mixture, "talker_files": talker_file or None},
        {"places": place or None, "talkers": talkers, "separator": separator, "volume": volume},
        {"input_device": input_device, "output_device": output_device, "sound_rate": sound_rate},
    )
    audio = AudioSettings.parse(heard, "Sound") if heard else None
    if audio and talker:
        raise InputError(
            "--talker names an LSL stream, which is not played. Give one or the other."
        )
    speech_names = [] if audio else talker or [_TALKERS]
    sources = _wanted(eeg, eeg_source_id, speech_names, talker_source_id or [])
    columns = flags.listed(channels)
    settings = LiveSettings.parse(
        dict(GainSettings.of(boost, ramp, gain_rule, constant_loudness))
        | {"duration": duration, "bad_channels": bad_channel or (), "channels": columns, **times}
    )
    if out and out.exists():
        raise InputError(f"--out {out} exists, and a log is never overwritten. Choose a new name.")
    decoder = Decoder.load(
        file, device=device or "cpu", model=model, tracker=tracker, speech=speech
    )
    warn_if_useless(decoder)
    decoder = decoder.adapting() if adapt else decoder
    decoder.stream()  # refuses a decoder that looks ahead, before any waiting
    show_latency(decoder.latency())
    output.print(lsl.configure(network).words)
    with interruptions() as stopped, closing(Display(output)) as display:
        output.print(
            f"Looking for {', '.join(map(str, sources))}, to publish {name}. Ctrl-C stops."
        )
        count = run(
            decoder,
            sources=sources,
            name=name,
            out=out,
            settings=settings,
            tell=display.tell,
            show=display.show,
            stopped=stopped,
            audio=audio,
        )
    output.print(f"Published {count} decisions" + (f", and wrote them to {out}" if out else "."))


def replay(
    data: flags.Data,
    subject: flags.Subjects = None,
    trial: Annotated[
        str | None, Option(metavar="ID", help="The trial to play.  [default: the first]")
    ] = None,
    reader: flags.ReaderOptions = None,
    speed: Annotated[float, Option(help="Times real speed, up to 100.")] = 1.0,
    eeg: Eeg = _EEG,
    talker: Talkers = None,
    source_id: Annotated[
        str | None,
        Option(metavar="ID", help="The streams' LSL source_id.  [default: aadkit-replay-HOST]"),
    ] = None,
    network: flags.Network = False,
) -> None:
    """Play a trial onto LSL, to try `live` without hardware."""
    from aadkit.live import lsl
    from aadkit.live.replay import Replay, ReplaySettings

    settings = ReplaySettings.parse({"speed": speed})
    study = flags.open_study(data, subject, reader)
    names = [entry.info.trial for entry in study.entries]
    if trial is not None and trial not in names:
        known = first_few(dict.fromkeys(names), 30)
        raise InputError(f"{data} has no trial {trial!r}. Choose one of: {known}.")
    chosen = study[0 if trial is None else names.index(trial)]
    scope = lsl.configure(network)
    player = Replay(chosen, eeg, talker or [_TALKERS], source_id)
    with interruptions() as stopped:
        output.print(f"Offering {chosen.info}. It plays once `aadkit live` reads it.")
        output.print(scope.words)
        played = player.play(settings.speed, stopped)
    output.print(f"Played {played:.4g} of {chosen.duration:.4g} s.")
