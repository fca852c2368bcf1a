"""Parsing and checking the cells of one row of a manifest."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

from aadkit.core import limits
from aadkit.core.arguments import check_rate
from aadkit.core.attention import Attention
from aadkit.core.columns import IDENTITY
from aadkit.core.errors import InputError, choose
from aadkit.core.trial import TrialInfo
from aadkit.io.paths import find_file
from aadkit.io.placement import Row
from aadkit.io.tables import Table, attended_label, is_blank, is_missing

T = TypeVar("T")
GROUPS = ("stimulus", "speakers", "condition")
_NO_STREAM: tuple[Path, int | None] = (Path(), None)
_NO_LABELS: tuple[Attention, Path | None] = (Attention(), None)


class RowParser:
    """Parses one row. A bad cell is noted and replaced, so that the others are still checked.

    Parameters
    ----------
    table, number
        The manifest, and the number of the row.
    problems
        The list to which a sentence is added for each bad cell.
    read_events
        The reader of an events table. It may remember them, since many rows can name the same.
    """

    def __init__(
        self,
        table: Table,
        number: int,
        problems: list[str],
        read_events: Callable[[Path, int], Attention],
    ) -> None:
        self._read_events = read_events
        self._table, self._number, self._problems = table, number, problems
        self._cells, self._folder = table.rows[number], table.path.parent

    def _parse_cell(self, column: str, parse: Callable[[str], T], fallback: T) -> T:
        try:
            return parse(column)
        except InputError as error:
            if column in self._cells:
                self._problems.append(f"row {self._number}, column {column}: {error}")
            elif not any(said.startswith(f"add the column {column}:") for said in self._problems):
                self._problems.append(f"add the column {column}: in row {self._number}, {error}")
            return fallback

    def row(self, stream_columns: list[str], mixtures: bool) -> Row:
        """Return the parsed row. With ``mixtures``, its mixture replaces its streams."""
        columns = list(stream_columns)
        mixed = mixtures and (bool(self._text("mixture")) or not columns)
        if mixed and not any(map(self._text, columns)):
            columns = []
        while len(columns) > 2 and not self._text(columns[-1]):
            columns.pop()  # this trial has fewer talkers than others
        eeg = self._parse_cell("eeg", self._file, Path())
        streams = clean = tuple(
            self._parse_cell(column, self._stream, _NO_STREAM) for column in columns
        )
        talkers = len(clean)
        if mixed:
            talkers = self._parse_cell("talkers", partial(self._talkers, talkers), talkers)
            streams = ((self._parse_cell("mixture", self._file, Path()), None),) * (talkers or 1)
        subject, trial = (
            self._parse_cell(column, self._name, "") for column in ("subject", "trial")
        )
        attention, labels = self._parse_cell(
            "attended", partial(self._attention, talkers or limits.TALKERS), _NO_LABELS
        )
        stimulus, speakers, condition = map(self._text, GROUPS)
        others = {name: self._text(name) for name in self._table.columns if name not in IDENTITY}
        common = self._parse_cell("stream_start", self._not_negative, None)
        own = [
            self._parse_cell(f"stream_start_{k}", partial(self._own_start, mixed), None)
            for k in range(1, len(streams) + 1)
        ]
        return Row(
            place=f"{self._table.path}, row {self._number}",
            info=TrialInfo(subject, trial, stimulus, speakers, condition, others),
            eeg=eeg,
            eeg_rate=self._parse_cell("eeg_rate", partial(self._rate, [eeg]), None),
            eeg_stream=self._text("eeg_stream"),
            channels=self._names("channels"),
            bads=self._names("bad_channels"),
            trigger=self._text("trigger"),
            occurrence=self._parse_cell("occurrence", self._whole_number, None),
            epoch=self._parse_cell("epoch", self._whole_number, None),
            start=self._parse_cell("eeg_start", partial(self._table.number, self._number), None),
            duration=self._parse_cell("duration", self._positive, None),
            streams=streams,
            stream_rate=self._parse_cell(
                "stream_rate", partial(self._rate, [p for p, _ in streams]), None
            ),
            stream_start=common,
            starts=tuple((common or 0.0) if start is None else start for start in own),
            attention=attention,
            labels=labels,
            onsets_from=self._parse_cell("onsets_from", self._onset_origin, ""),
            mixed=mixed,
            references=clean if mixed else (),
            places=() if mixed else self._places(talkers),
        )

    def _file(self, column: str) -> Path:
        return find_file(self._folder, self._cells[column])

    def _talkers(self, streams: int, column: str) -> int:
        """Return the number of talkers in the mixture, or 0 if the row does not say."""
        count = self._whole_number(column) or streams
        if count == 1 or count > limits.MICROPHONES or streams not in (0, count):
            raise InputError(
                f"it is {count}. Give the number of talkers in the mixture, from 2 to "
                f"{limits.MICROPHONES}, with a stream for each of them or for none."
            )
        return count

    def _places(self, talkers: int) -> tuple[float, ...]:
        columns = [f"place_{k}" for k in range(1, talkers + 1)]
        if not any(map(self._text, columns)):
            return ()
        return tuple(self._parse_cell(column, self._azimuth, 0.0) for column in columns)

    def _azimuth(self, column: str) -> float:
        side = {"left": -90.0, "front": 0.0, "right": 90.0}.get(self._text(column).casefold())
        degrees = self._table.number(self._number, column) if side is None else side
        if degrees is None or abs(degrees) > 90:
            raise InputError("give every talker degrees from -90 (left) to 90 (right), or none.")
        return degrees

    def _text(self, column: str) -> str:
        cell = self._cells.get(column, "")
        return "" if is_missing(cell) else cell

    def _names(self, column: str) -> tuple[str, ...]:
        text = self._text(column)
        parts = re.split(r"[,;]", text) if re.search(r"[,;]", text) else text.split()
        return tuple(filter(None, map(str.strip, parts)))

    def _name(self, column: str) -> str:
        if not self._cells[column]:
            raise InputError("it is empty. Fill it in on every row.")
        return self._cells[column]

    def _stream(self, column: str) -> tuple[Path, int | None]:
        match = re.fullmatch(r"(.+?)\s*#(\d{1,4})", self._cells[column])
        path = find_file(self._folder, match[1] if match else self._cells[column])
        return path, int(match[2]) if match else None

    def _positive(self, column: str) -> float | None:
        value = self._table.number(self._number, column)
        if value is not None and value <= 0:
            raise InputError(f"it is {value:g}. Give a number above 0, or leave it empty.")
        return value

    def _not_negative(self, column: str) -> float | None:
        value = self._table.number(self._number, column)
        if value is not None and value < 0:
            raise InputError(
                f"it is {value:g}. Give seconds from the start of the stream's file. A talker who "
                "starts late gets a negative one of their own, as in the column stream_start_2."
            )
        return value

    def _own_start(self, mixed: bool, column: str) -> float | None:
        value = self._table.number(self._number, column)
        if value is not None and mixed:
            raise InputError("the talkers in a mixture start together. Give stream_start alone.")
        return value

    def _whole_number(self, column: str) -> int | None:
        value = self._positive(column)
        if value is not None and not value.is_integer():
            raise InputError(f"it is {value:g}. Give a whole number from 1.")
        return None if value is None else int(value)

    def _rate(self, files: list[Path], column: str) -> float | None:
        rate = self._positive(column)
        arrays = [file for file in files if file.suffix.lower() == ".npy"]
        if rate is None and arrays:
            raise InputError(f"{arrays[0].name} is an array and has no rate. Give it here, in Hz.")
        return None if rate is None else check_rate("it", rate)

    def _onset_origin(self, column: str) -> str:
        origins = {name: name for name in ("trial", "recording", "streams")}
        return self._text(column) and choose("origin", self._text(column), origins)

    def _attention(self, talkers: int, column: str) -> tuple[Attention, Path | None]:
        cell = self._cells.get(column, "")
        if is_blank(cell) or not re.search(r"\.[a-zA-Z]|[/\\]", cell):
            return Attention.of(
                None if is_blank(cell) else [(0, attended_label(cell, talkers))]
            ), None
        path = find_file(self._folder, cell)
        return self._read_events(path, talkers), path
