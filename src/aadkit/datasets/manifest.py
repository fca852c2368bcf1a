"""A user's own recordings, listed in a table with one row for each trial."""

from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from aadkit import limits
from aadkit.attention import Attention
from aadkit.datasets.events import read_events
from aadkit.datasets.files import read_array, read_audio, read_eeg
from aadkit.datasets.study import Entry, Study
from aadkit.datasets.tables import Table, is_blank, read_table, talker_index
from aadkit.errors import InputError, about, raise_all
from aadkit.trial import Trial, TrialInfo


@dataclass(frozen=True)
class Row:
    """One trial's checked cells."""

    place: str
    info: TrialInfo
    eeg: Path
    eeg_rate: float | None
    start: float | None
    duration: float | None
    streams: tuple[Path, ...]
    stream_rate: float | None
    attention: Attention


def read_manifest(path: Path) -> Study:
    """Check every row, and return the trials unread."""
    table = read_table(path, ["subject", "trial", "eeg", "stream_1", "stream_2"])
    with about(path):
        limits.check("trials", len(table.rows), limits.TRIALS, "Split the study.")
    rows, problems = [], []
    for number in table.rows:
        try:
            with about(f"row {number}"):
                rows.append(_parse(table, number))
        except InputError as error:
            problems.append(str(error))
    raise_all(path, problems)
    simulated = all(row.get("origin") == "simulated" for row in table.rows.values())
    entries = tuple(Entry(row.info, partial(_read, row)) for row in rows)
    return Study(entries, str(path), "simulated" if simulated else "")


def _parse(table: Table, number: int) -> Row:
    cells, folder = table.rows[number], table.path.parent
    streams = tuple(folder / cells[c] for c in table.numbered("stream") if cells[c])
    attended = cells.get("attended", "")
    if is_blank(attended) or attended.isdigit():
        attention = Attention.of(talker_index(attended, len(streams)))
    else:
        attention = read_events(folder / attended, len(streams))
    groups = (cells.get(column, "") for column in ("stimulus", "speakers", "condition"))
    return Row(
        f"{table.path}, row {number}",
        TrialInfo(cells["subject"], cells["trial"], *groups),
        folder / cells["eeg"],
        table.number(number, "eeg_rate"),
        table.number(number, "eeg_start"),
        table.number(number, "duration"),
        streams,
        table.number(number, "stream_rate"),
        attention,
    )


def _read(row: Row) -> Trial:
    with about(row.place):
        eeg = read_eeg(row.eeg, row.eeg_rate)
        audio = row.streams[0].suffix.lower() != ".npy"
        streams = [
            read_audio(path) if audio else read_array(path, row.stream_rate, "stream_rate")
            for path in row.streams
        ]
        samples = eeg.samples[round((row.start or 0) * eeg.rate) :]
        if row.duration is not None:
            samples = samples[: round(row.duration * eeg.rate)]
        return Trial(
            *(samples, eeg.rate, [s.samples for s in streams], streams[0].rate, row.attention),
            channels=eeg.channels,
            bads=eeg.bads,
            audio=audio or None,
            **asdict(row.info),
        )
