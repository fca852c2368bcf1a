"""Shows, for ``inspect``, recordings that no manifest lists yet."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from aadkit.cli.terminal import output
from aadkit.core.display import first_few
from aadkit.core.errors import InputError, error_context, reading
from aadkit.core.options import Options
from aadkit.core.shell import command
from aadkit.io import bids, draft
from aadkit.io.bids_events import BidsOptions
from aadkit.io.eeg import montages
from aadkit.io.eeg.channel_types import listed, pick_channels
from aadkit.io.eeg.formats import open_eeg
from aadkit.io.eeg.recording import Recording
from aadkit.io.spreadsheet import as_text, write_csv
from aadkit.io.triggers import describe_triggers, trigger_time

_SHOWN = 8  # rows, gaps or breaks


class _RecordingOptions(Options):
    trigger: str = ""
    eeg_stream: str = ""
    eeg_rate: float | None = None


def show_recording(path: Path, options: Mapping[str, str], out: Path | None) -> None:
    """Print a recording's channels, breaks and triggers, and draft a manifest, into any ``out``."""
    chosen = _RecordingOptions.parse(options, "--reader")
    recording = open_eeg(path, chosen.eeg_stream, chosen.eeg_rate)
    triggers = list(filter(None, chosen.trigger.split("+")))
    with reading(path, "EEG"), error_context(path):
        _describe(path, recording)
        for trigger in triggers:
            trigger_time(recording, trigger, 1)
        table = draft.of_recording(path, recording, triggers, out.parent if out else Path())
    _offer(table.assign(**chosen.model_dump(exclude={"trigger"}, exclude_defaults=True)), out)


def show_bids(
    root: Path, paths: list[Path], options: Mapping[str, str], out: Path | None
) -> pd.DataFrame:
    """Return the manifest that a BIDS folder's events make, and write it to any ``out``.

    If it names no talkers, the first recording is described, and the manifest is shown for editing.
    """
    chosen = BidsOptions.parse(options, "Reader bids")
    rows = bids.rows(paths, chosen, out.parent if out else root)
    table = draft.tidy(rows or [{"subject": bids.subject_of(paths[0]), "trial": "1"}])
    if table["stream_1"].any():
        if out:
            write_csv(out, table)
            output.print(f"Wrote its manifest to {out}")
        return table
    listeners = Counter(map(bids.subject_of, paths))
    output.print(f"{root} (BIDS): {len(listeners)} listener(s), {len(paths)} recording(s)")
    with reading(paths[0], "EEG"), error_context(paths[0]):
        _describe(paths[0], open_eeg(paths[0]))
    if not rows:
        raise InputError(
            f"{root}: no events.tsv has an event that starts a trial. Name it with --reader "
            "trigger=NAME, or inspect one recording to draft a manifest from its own triggers."
        )
    output.print(f"Columns of its events: {', '.join(bids.columns(paths))}")
    _offer(table, out)
    output.print("Or say where talkers and labels are with --reader streams=A+B and attended=C.")
    return table


def _describe(path: Path, recording: Recording) -> None:
    names = pick_channels(recording.channels, recording.non_eeg)
    cap = {name: recording.positions.get(name) for name in names}
    origin = "from the file" if any(cap.values()) else f"as on the cap {montages.recognise(names)}"
    output.print(f"{path}: {recording.duration:g} s at {recording.rate:g} Hz")
    output.print(f"{len(names)} EEG channels: {' '.join(names)}")
    output.print(f"Not used: {listed(recording.non_eeg)}")
    if recording.bads:
        output.print(f"Marked bad: {' '.join(dict.fromkeys(recording.bads))}")
    output.print(
        f"Positions: {origin if montages.locate(cap) else 'unknown, so no maps are drawn'}"
    )
    if recording.epochs:
        first = -recording.epoch(1)[1]
        output.print(f"{len(recording.epochs)} epoch(s), the first with times from {first:g} s")
    _list(
        "Gaps", [f"{length:.4g} s at {start:.3f} s" for start, length in recording.gaps if length]
    )
    _list("Breaks of unknown length", [f"at {t:.3f} s ({cause})" for t, cause in recording.breaks])
    for line in describe_triggers(recording) or ["none"]:
        output.print(f"Triggers: {line}")


def _list(title: str, items: list[str]) -> None:
    if items:
        output.print(f"{title}: {first_few(items, _SHOWN)}")


def _offer(table: pd.DataFrame, out: Path | None) -> None:
    output.print(f"\nA first manifest, with {len(table)} trial(s):\n")
    output.print(as_text(table).head(_SHOWN).to_csv(index=False, lineterminator="\n"))
    if "trigger" in table:
        output.print(
            "Check that these triggers start the sound; --reader trigger=A+B takes others."
        )
    if out:
        write_csv(out, table)
        check = command(["aadkit", "inspect", out])
        output.print(f"Wrote {out}. Fill in the talkers' files and attended, and run: {check}")
    else:
        output.print("Save it with --out trials.csv, and fill in the talkers' files and attended.")
