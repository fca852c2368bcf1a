"""One planted session, and writers that save it as labs' programs do, with its faults."""

import struct
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

import mne
import numpy as np
import pandas as pd
from edfio import Bdf, BdfSignal, Edf, EdfSignal
from miniatures.cnt import write_cnt
from planted import planted_trial
from scipy.io import savemat
from xdf import Stream, write_xdf

RATE, SECONDS, RECORD = 128, 10, 16  # RECORD: samples in a record of an EDF+D file
NAMES = ("Fz", "Cz", "Pz", "Oz", "T7", "T8", "C3", "C4")
TRIAL = planted_trial(0, seconds=SECONDS, rate=RATE, switch=False)
STARTS = (2 * RATE, 15 * RATE)
EEG = np.rint(20 * np.random.default_rng(0).standard_normal((28 * RATE, len(NAMES))))


@dataclass(frozen=True)
class Session:
    """Whole microvolts, (sample, text) markers, and (first, stop) spans that were not stored.
    The cuts' lengths are in the file if they are ``timed``."""

    eeg: np.ndarray = field(default_factory=lambda: EEG)
    names: tuple = NAMES
    markers: tuple = tuple((start, "7") for start in STARTS)
    cuts: tuple = ()
    timed: bool = True

    def adding(self, name, values):
        return replace(self, eeg=np.c_[self.eeg, values], names=(*self.names, name))

    @property
    def kept(self):
        """The true number of each stored sample."""
        lost = [n for first, stop in self.cuts for n in range(first, stop)]
        return np.setdiff1d(np.arange(len(self.eeg)), lost)

    @property
    def stored(self):
        return self.eeg[self.kept]

    def place(self, sample):
        """Where among the stored samples a true one is."""
        return int(np.searchsorted(self.kept, sample))

    def expected(self, start):
        """A trial's EEG, with NaN where it was cut."""
        whole = np.full((len(self.eeg), len(NAMES)), np.nan)
        whole[self.kept] = self.stored[:, : len(NAMES)]
        return whole[start : start + SECONDS * RATE]

    def raw(self):
        """With a break as MNE marks the place where two recordings were joined."""
        info = mne.create_info(list(self.names), RATE, "eeg")
        notes = [*self.markers, *((stop, "BAD boundary") for _, stop in self.cuts)]
        times = [self.place(sample) / RATE for sample, _ in notes]
        raw = mne.io.RawArray(self.stored.T * 1e-6, info, verbose="error")
        return raw.set_annotations(mne.Annotations(times, 0, [text for _, text in notes]))


def levels(*pulses, rest=0):
    """A trigger channel with these (first sample, length, value), later ones on top."""
    channel = np.full(len(EEG), rest)
    for first, length, value in pulses:
        channel[first : first + length] = rest | value
    return channel


def manifest(folder, eeg, *rows, **cells):
    """By default, a row for each of the session's two triggers."""
    for name, stream in zip("ab", TRIAL.streams, strict=True):
        np.save(folder / f"{name}.npy", stream)
    usual = {"subject": "S1", "eeg": eeg, "attended": 1, "stream_1": "a.npy", "stream_2": "b.npy"}
    rows = rows or [{"trigger": 7, "occurrence": n} for n in (1, 2)]
    table = [usual | {"trial": n, "stream_rate": RATE} | row | cells for n, row in enumerate(rows)]
    pd.DataFrame(table).to_csv(folder / "trials.csv", index=False)
    return folder / "trials.csv"


def edf(path, session, **quirks):
    """Without cuts, a plain file with no annotations. With them, EDF+D or BDF+D."""
    bdf = path.suffix == ".bdf"
    if session.cuts or session.markers:
        return _annotated(path, session, 3 if bdf else 2, **quirks)
    top, signal = (2**23, BdfSignal) if bdf else (2**15, EdfSignal)
    ranges = {"physical_range": (-top, top - 1), "physical_dimension": "uV"}
    pairs = zip(session.eeg.T, session.names, strict=True)
    signals = [signal(x.astype(float), RATE, label=name, **ranges) for x, name in pairs]
    return (Bdf if bdf else Edf)(signals).write(path)


def _annotated(path, session, width, form=None, clock=None, notes_clock=None, closed=True):
    """``form`` is C or D. The clocks turn a sample into the time of a record or an annotation."""
    clock = clock or (lambda sample: sample / RATE)
    kind, top, count = "BDF" if width == 3 else "EDF", 2 ** (8 * width - 1), len(session.names) + 1
    records = session.stored.astype("<i4").reshape(-1, RECORD, count - 1)
    head = [
        ("\xffBIOSEMI" if width == 3 else "0", 8),
        ("X X X X", 80),
        ("Startdate 02-JAN-2024 X X X", 80),
        ("02.01.2410.00.00", 16),
        (256 * (count + 1), 8),
        (f"{kind}+{form or ('D' if session.cuts else 'C')}", 44),
        (len(records), 8),
        (RECORD / RATE, 8),
        (count, 4),
        *((name, 16) for name in (*session.names, f"{kind} Annotations")),
    ]
    for value, size in [("", 80), ("uV", 8), *[(-top, 8), (top - 1, 8)] * 2, ("", 80)]:
        head += [(value, size)] * count
    head += [*[(RECORD, 8)] * (count - 1), (60, 8), *[("", 32)] * count]
    content = "".join(str(value).ljust(size) for value, size in head).encode("latin-1")
    for record, first in zip(records, session.kept[::RECORD], strict=True):
        own = (
            ((notes_clock or clock)(n), t) for n, t in session.markers if 0 <= n - first < RECORD
        )
        lists = (f"+{time}\x14{text}\x14" for time, text in [(clock(first), ""), *own])
        notes = ("\0" if closed else "").join(lists) + "\0"
        content += record.T.copy().view(np.uint8).reshape(-1, 4)[:, :width].tobytes()
        content += notes.encode().ljust(60 * width, b"\0")
    path.write_bytes(content)


def brainvision(path, session, stem=None):
    """``stem`` is what the header calls its files."""
    common = f"[Common Infos]\nCodepage=UTF-8\nDataFile={stem or path.stem}.eeg\n"
    channels = "".join(f"Ch{n}={name},,1,µV\n" for n, name in enumerate(session.names, 1))
    path.write_text(
        f"Brain Vision Data Exchange Header File Version 1.0\n{common}"
        f"MarkerFile={stem or path.stem}.vmrk\nDataFormat=BINARY\nDataOrientation=MULTIPLEXED\n"
        f"NumberOfChannels={len(session.names)}\nSamplingInterval={1e6 / RATE}\n"
        f"[Binary Infos]\nBinaryFormat=IEEE_FLOAT_32\n[Channel Infos]\n{channels}",
        encoding="utf-8",
    )
    session.stored.astype("<f4").tofile(path.with_suffix(".eeg"))
    marks = []
    for first in (0, *(stop for _, stop in session.cuts)):
        date = datetime(2024, 1, 2, 23, 59, 50) + timedelta(seconds=first / RATE)
        digits = f"{date:%Y%m%d%H%M%S%f}" if session.timed else "0" * 20
        marks.append(f"New Segment,,{session.place(first) + 1},1,0,{digits}")
    marks += [f"Stimulus,S{text:>3},{session.place(n) + 1},1,0" for n, text in session.markers]
    path.with_suffix(".vmrk").write_text(
        f"Brain Vision Data Exchange Marker File, Version 1.0\n{common}[Marker Infos]\n"
        + "".join(f"Mk{n}={mark}\n" for n, mark in enumerate(marks, 1))
    )


def _structs(rows, *fields):
    return np.array([tuple(row) for row in rows], [(name, object) for name in fields])


def eeglab(path, session, numeric=False, epochs=(), lead=0, types=(), srate=RATE):
    """``epochs`` are the (first, stop) samples of each, with time 0 after ``lead`` samples."""
    data, boundary = session.stored.T, -99.0 if numeric else "boundary"
    events = [(float(t) if numeric else t, session.place(n) + 1.0, 0.0) for n, t in session.markers]
    for first, stop in session.cuts:
        events.append((boundary, session.place(stop) + 0.5, stop - first if session.timed else []))
    if epochs:
        data = np.stack([data[:, first:stop] for first, stop in epochs], axis=2).squeeze()
        events = [("7", n * data.shape[1] + lead + 1.0, 0.0) for n in range(len(epochs))]
    places = zip(session.names, types or [""] * len(session.names), strict=True)
    fields = {
        "data": data.astype("f4"),
        "nbchan": float(len(data)),
        "pnts": float(data.shape[1]),
        "trials": float(len(epochs) or 1),
        "srate": float(srate),
        "xmin": -lead / RATE,
        "xmax": (data.shape[1] - lead - 1) / RATE,
        "chanlocs": _structs(places, "labels", "type"),
        "event": _structs(sorted(events, key=lambda e: e[1]), "type", "latency", "duration"),
    }
    savemat(path, {"EEG": fields} if numeric else fields, appendmat=False)


def fieldtrip(path, session, epochs=(), lead=0, fsample=RATE):
    trials, times = (np.empty(len(epochs) or 1, object) for _ in range(2))
    for n, (first, stop) in enumerate(epochs or [(0, None)]):
        trials[n] = session.stored[first:stop].T
        times[n] = (session.kept[first:stop] - first - lead) / RATE
    data = {"label": np.array(session.names, object), "trial": trials, "time": times}
    data |= {"trialinfo": np.full((len(epochs), 1), 7.0)} if epochs else {}
    savemat(path, {"data": data | ({"fsample": float(fsample)} if fsample else {})})


def stamps(samples, seed=0):
    """From a clock that is 100 ppm fast and jitters by a millisecond."""
    jitter = np.random.default_rng(seed).normal(0, 1e-3, len(samples))
    return 5000 + np.asarray(samples) / RATE * 1.0001 + jitter


def xdf(path, session, *others, types=()):
    eeg = Stream("EEG", RATE, stamps(session.kept), session.stored, session.names, types)
    if session.markers:
        samples, texts = zip(*session.markers, strict=True)
        others += (Stream("Markers", 0, stamps(samples, 1), list(texts)),)
    write_xdf(path, eeg, *others)


def text(path, session):
    """With a column of times, and markers in a column of their own."""
    table = pd.DataFrame(session.stored, session.kept, session.names)
    if session.markers:
        table["Marker"] = pd.Series(dict(session.markers))
    table.insert(0, "Time (s)", session.kept / RATE)
    table.to_csv(path, index=False)


def openbci(path, session, error=0):
    """Its counter starts over at 256, and its timestamps are those of half-second bursts."""
    table = pd.DataFrame(session.stored, columns=[f"EXG Channel {n}" for n in range(len(NAMES))])
    table.insert(0, "Sample Index", session.kept % 256)
    table["Accel Channel 0"], table["Timestamp"] = 0.98, 1.7e9 + (session.kept // 64 + 1) / 2
    table["Timestamp"] += error
    table["Marker Channel"] = levels(*((n, 1, int(t)) for n, t in session.markers))[session.kept]
    table["Timestamp (Formatted)"] = "2024-01-02 10:00:00.000"
    head = f"%OpenBCI Raw EXG Data\n%Number of channels = 8\n%Sample Rate = {RATE} Hz\n"
    path.write_text(head + table.to_csv(index=False, lineterminator="\n").replace(",", ", "))


def cnt(path, session, **header):
    events = [(session.place(n), int(text)) for n, text in session.markers]
    write_cnt(path, session.stored, session.names, events, **header)


def curry(path, session):
    def block(name, rows):
        lines = [f"{row}\n" for row in rows]
        head = f"\n{name} START\n   ListNrRows = {len(lines)}\n{name} END\n"
        return f"{head}\n{name} START_LIST\n{''.join(lines)}{name} END_LIST\n"

    count = len(session.names)
    settings = {"NumSamples": len(session.stored), "NumChannels": count, "NumTrials": 1}
    settings |= {"DataByteOrder": "INTEL"}
    settings |= {"SampleFreqHz": RATE, "TriggerOffsetUsec": 0, "DataFormat": 6}
    settings |= {"DataSampOrder": "SAMP", "SampleTimeUsec": 1e6 / RATE, "AmplifierInfo": "none"}
    settings |= {f"Start{part}": 1 for part in ("Month", "Day", "Hour", "Min", "Sec", "Millisec")}
    lines = "".join(f"   {key} = {value}\n" for key, value in settings.items())
    spots = (f"{90 * np.cos(n):.1f}\t{90 * np.sin(n):.1f}\t{5 * n}" for n in range(count))
    path.with_suffix(".cdt.dpa").write_text(
        f"DATA_PARAMETERS START\n{lines}   StartYear = 2024\nDATA_PARAMETERS END\n\n"
        f"DEVICE_PARAMETERS START\n   DataUnit = uV\n   NumChanThisGroup = {count}\n"
        f"DEVICE_PARAMETERS END\n\n{block('LABELS', session.names)}{block('SENSORS', spots)}"
        + block("IMPEDANCE_VALUES", ["\t".join(["5000"] * count)])
        + block("EPOCH_LABELS", [])
        + block("EPOCH_INFORMATION", [])
    )
    rows = ("\t".join(map(str, (n, 0, t, -1, n, n, *[0] * 5))) for n, t in session.markers)
    remarks = block("REMARK_LIST", (text for _, text in session.markers))
    if session.markers:
        path.with_suffix(".cdt.ceo").write_text(block("NUMBER_LIST", rows) + remarks)
    session.stored.astype("<f4").tofile(path)


def egi(path, session):
    """Simple binary, version 4, with the markers as the event DIN1."""
    count, events = len(session.names), levels(*((n, 1, 1) for n, _ in session.markers))
    head = struct.pack(
        ">i6hi5hih4s", 4, 2024, 1, 2, 10, 0, 0, 0, RATE, count, 1, 0, 0, len(EEG), 1, b"DIN1"
    )
    path.write_bytes(head + np.c_[session.eeg, events].astype(">f4").tobytes())


def fif(path, session):
    session.raw().save(path, overwrite=True, verbose="error")


WRITERS = {
    "s.edf": edf,
    "s.bdf": edf,
    "s.vhdr": brainvision,
    "s.set": eeglab,
    "s.mat": fieldtrip,
    "s.xdf": xdf,
    "s.csv": text,
    "s.txt": openbci,
    "s.cnt": cnt,
    "s.cdt": curry,
    "s_eeg.fif": fif,
}


def saved(folder, name, session, **options):
    """Write a session in the format of this name, and return the name."""
    WRITERS[name](folder / name, session, **options)
    return name
