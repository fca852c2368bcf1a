"""Triggers are found wherever labs put them, and what is not one makes no trial."""

import labs
import numpy as np
import pandas as pd
import pytest
from edfio import Bdf, BdfSignal, Edf, EdfSignal
from labs import EEG, RATE, STARTS, Session, Stream, levels, manifest, saved, stamps

import aadkit
from aadkit import InputError
from aadkit.io.eeg.formats import open_eeg
from aadkit.io.eeg.trigger_codes import find_triggers
from aadkit.io.triggers import likely_starts, occurrences

A, B = STARTS
REAL = [(A, 6, 7), (B, 6, 7)]
KEY = levels((A - 99, 300, 256), (900, 50, 256), (B + 3, 200, 256))
CHANNELS = {
    "plain": levels(*REAL),
    "one sample long": levels((A, 1, 7), (B, 1, 7), (900, 30, 15)),
    "held until the next": levels((A, 900, 7), (A + 900, 500, 15), (B, 900, 7)),
    "a line rises late": levels(*REAL, (900, 6, 15), (900, 1, 7)),
    "a line falls early": levels(*REAL, (900, 6, 15), (905, 1, 7)),
    "its own lines rise one by one": levels(*REAL, (A, 1, 1), (A + 1, 1, 3)),
    "spikes": levels(*REAL, (700, 1, 7), (900, 1, 7), (1100, 1, 7)),
    "a dip": levels(*REAL, (A + 3, 1, 0)),
    "stuck high inputs": levels(*REAL, rest=0x7E00),
    "a stuck eighth input": levels(*REAL, rest=128),
    "a key on input 9": levels(*REAL) | KEY,
    "all at once": levels(*REAL, (920, 6, 15), (920, 1, 7), (700, 1, 7), rest=0x7C00) | KEY,
    "a spike within it": levels(*REAL, (A + 3, 1, 15)),
    "a clock on input 10": levels(*REAL) | np.arange(len(EEG)) // 3 % 2 << 9,
    "one sample long, from a high rest": np.where(levels((A, 1, 7), (B, 1, 7)), 7, 255),
    "another line pulses within it": levels(
        (A, 64, 7), (A + 4, 6, 23), (B, 64, 7), (B + 9, 6, 23), (B + 30, 6, 23)
    ),
    "another line is on before it": levels((A - 9, 12, 16), (B - 9, 40, 16)) | levels(*REAL),
    "another line rises with it": levels((A, 64, 7), (A, 6, 23), (B, 64, 7)),
    "another line outlasts it": levels(*REAL) | levels((A + 2, 40, 16), (B, 40, 16)),
    "a key is held while it is": levels((A, 900, 7), (B, 900, 7))
    | levels((500, 200, 8), (1500, 30, 8)),
    "after a code that has its lines": levels(*REAL, (A - 6, 6, 55), (A, 64, 7)),
    "a port that never rests": levels((A, 9999, 7), (A + 900, 9999, 15), (B, 9999, 7)),
    "a real code of nine bits": levels(*REAL, (900, 6, 263)),
}


def starts_of(path, trigger="7"):
    recording = open_eeg(path)
    found = occurrences(recording.all_events, trigger)
    assert not any(event.doubt for event in found)
    return [round(event.time * recording.rate) for event in found]


@pytest.mark.parametrize("kind", CHANNELS)
def test_only_real_codes_count(kind):
    assert [(t.sample, t.doubt) for t in find_triggers(CHANNELS[kind], RATE) if "7" in t.names] == [
        (A, ""),
        (B, ""),
    ]


def test_codes_above_255_are_found_too():
    found = find_triggers(levels((10, 6, 263), (30, 6, 256), (50, 6, 1000), rest=0x4000), RATE)
    assert [(t.sample, t.names[0]) for t in found] == [(10, "263"), (30, "256"), (50, "1000")]


@pytest.mark.parametrize("name", sorted(set(labs.WRITERS) - {"s.txt"}))
def test_a_trigger_channel_in_every_format(cli, name, tmp_path):
    label = "Status" if name == "s.bdf" else "Trig1" if name == "s.xdf" else "Trigger"
    session = Session(markers=()).adding(label, CHANNELS["all at once"])
    study = aadkit.load(manifest(tmp_path, saved(tmp_path, name, session)))
    np.testing.assert_allclose(study[1].eeg, session.expected(B), atol=1e-3)
    printed = cli("inspect", tmp_path / name)
    assert "'7' ×2 from 2" in printed and f"in channel {label}" in printed


@pytest.mark.parametrize(("file", "signal"), [(Edf, EdfSignal), (Bdf, BdfSignal)])
def test_a_trigger_that_is_scaled_like_any_signal(file, signal, tmp_path):
    path = tmp_path / f"s.{file.__name__.lower()}"
    status = signal(CHANNELS["a line rises late"] * 1.0, RATE, label="Status")
    file([signal(EEG[:, 0], RATE, label="Cz"), status]).write(path)
    assert starts_of(path) == [A, B] and not open_eeg(path).breaks


@pytest.mark.parametrize(("label", "unit"), [("Marker", ""), ("TRIG", "uV"), ("Event", "mV")])
def test_a_trigger_that_is_sampled_less_often_than_the_eeg(label, unit, tmp_path):
    codes = EdfSignal(
        CHANNELS["plain"][::2] * 1.0,
        RATE / 2,
        label=label,
        physical_dimension=unit,
        physical_range=(-99, 99),
    )
    Edf([EdfSignal(EEG[:, 0], RATE, label="Cz"), codes]).write(tmp_path / "s.edf")
    assert starts_of(tmp_path / "s.edf") == [A, B]


@pytest.mark.parametrize("encoding", ["latin-1", "utf-8"])
@pytest.mark.parametrize("text", ["Hör", "José", "µV", "ä", "sì"])
def test_an_annotation_in_latin_1_or_utf_8(text, encoding, tmp_path):
    stored = text.encode(encoding)
    blank = "X" * len(stored)
    path = tmp_path / saved(tmp_path, "s.edf", Session(markers=((A, blank),)))
    path.write_bytes(path.read_bytes().replace(f"\x14{blank}".encode(), b"\x14" + stored))
    assert open_eeg(path).events[0].names == (text,)


def test_a_long_number_keeps_its_digits(tmp_path):
    saved(tmp_path, "s.set", Session(markers=((A, "1234567"), (B, "1234568"))), numeric=True)
    assert starts_of(tmp_path / "s.set", "1234567") == [A]


def test_a_named_column_of_an_array_holds_triggers(tmp_path):
    np.save(tmp_path / "s.npy", np.c_[EEG[:, 0], CHANNELS["plain"]])
    trial = aadkit.load(manifest(tmp_path, "s.npy", eeg_rate=RATE, channels="Cz Trigger"))[1]
    np.testing.assert_array_equal(trial.eeg[:9, 0], EEG[B : B + 9, 0])


def test_a_cnt_channel_that_holds_the_code_as_its_count(tmp_path):
    session = Session(markers=()).adding("Trigger", CHANNELS["plain"] * 0.05)
    assert starts_of(tmp_path / saved(tmp_path, "s.cnt", session)) == [A, B]


SAMPLES = np.arange(len(EEG))
STREAMS = {
    "text that declares a rate": Stream("Cues", 1000, stamps(STARTS), ["7", "7"]),
    "numbers that declare a rate": Stream("Cues", 500, stamps(STARTS), np.full((2, 1), 7.0)),
    "sampled levels": Stream("Markers", RATE, stamps(SAMPLES, 3), CHANNELS["spikes"][:, None]),
    "sampled text": Stream("Cues", RATE, stamps(SAMPLES), list(map(str, CHANNELS["plain"]))),
    "levels under any name": Stream("Box", RATE, stamps(SAMPLES, 3), CHANNELS["plain"][:, None]),
    "slow levels": Stream(
        "Cues", 4, stamps(SAMPLES[::32]), levels((A, 64, 7), (B, 64, 7))[::32, None]
    ),
    "a code for every frame": Stream(
        "Markers",
        0,
        stamps(SAMPLES[::4]),
        np.where(np.isin(SAMPLES, STARTS), 7, 100 + SAMPLES % 5)[::4, None],
    ),
    "a channel of another amplifier": Stream(
        "Eyes", RATE, stamps(SAMPLES, 3), np.c_[EEG[:, 0], CHANNELS["plain"]], ("x", "Trigger")
    ),
}


@pytest.mark.parametrize("kind", STREAMS)
def test_an_xdf_marker_stream_of_any_kind(kind, tmp_path):
    labs.xdf(tmp_path / "s.xdf", Session(markers=()), STREAMS[kind])
    assert starts_of(tmp_path / "s.xdf") == [A, B]


@pytest.mark.parametrize("typed", ["7", "7.0", "07"])
def test_a_number_is_one_code_however_it_is_written(typed, tmp_path):
    saved(tmp_path, "s.set", Session(), numeric=True)
    saved(tmp_path, "s.edf", Session(markers=((A, "7.0"), (B, "7"), (900, "7.5"), (999, "70"))))
    assert starts_of(tmp_path / "s.set", typed) == starts_of(tmp_path / "s.edf", typed) == [A, B]


def test_a_trigger_in_two_places_counts_once(caplog, tmp_path):
    early = Session(markers=((A - 6, "7"), (B - 6, "7"))).adding("Trigger", CHANNELS["plain"])
    path = tmp_path / saved(tmp_path, "s.cnt", early)
    assert starts_of(path) == [A, B] and "'annotations:7'" in caplog.text
    assert starts_of(path, "annotations:7") == [A - 6, B - 6]


@pytest.mark.parametrize(
    ("events", "starts"),
    [
        ([(0, "go"), (40, "end"), (45, "go"), (85, "end")], {"go"}),
        ([(3, "left"), (9, "key"), (10, "key"), (50, "right"), (99, "left")], {"left", "right"}),
        ([(2, "11"), (62, "12"), (122, "13")], {"11", "12", "13"}),
        ([(n, "tick") for n in range(60)], set()),
    ],
)
def test_the_guess_at_what_starts_a_trial(events, starts):
    assert likely_starts(events) == starts


def pulses(*lengths):
    return levels(*((400 * n, length, 7) for n, length in enumerate(lengths, 1)))


@pytest.mark.parametrize("lengths", [(3, 2, 1, 2, 3, 2), (1, 1, 1, 20, 1, 1)])
def test_a_real_pulse_of_one_sample_is_kept(lengths):
    found = find_triggers(pulses(*lengths), RATE)
    assert found == [(400 * n, ("7",), "") for n in range(1, 7)]


def test_a_glitch_lasts_longer_at_a_higher_rate():
    channel = levels((A, 40, 7), (B, 40, 7), (900, 40, 15), (900, 2, 7), (1200, 2, 7))
    found = [(t.sample, *t.names) for t in find_triggers(channel, 2048)]
    assert found == [(A, "7"), (900, "15"), (1200, "glitch 7"), (B, "7")]


@pytest.mark.parametrize(
    ("channel", "cause"),
    [
        (pulses(4, 1, 4), "much briefer"),
        (levels((400, 600, 7), (600, 200, 15), (B, 600, 7)), "stayed high"),
    ],
)
def test_a_count_that_is_in_doubt_is_shown_and_refused(cli, channel, cause, tmp_path):
    name = saved(tmp_path, "s.bdf", Session(markers=()).adding("Status", channel))
    assert "1 in doubt, the first being '7' at 6.25 s" in cli("inspect", tmp_path / name)
    study = aadkit.load(manifest(tmp_path, name, duration=2))
    assert study[0].eeg_start == 400 / RATE
    with pytest.raises(InputError, match=rf"in doubt at 6\.250 s.*{cause}.* found at 3\.125"):
        study[1]


def test_sources_that_disagree_are_refused_until_one_is_named(cli, tmp_path):
    session = Session(markers=((B, "7"),)).adding("Trigger", CHANNELS["plain"])
    name = saved(tmp_path, "s.vhdr", session)
    with pytest.raises(InputError, match="Trigger has it and annotations does not"):
        aadkit.load(manifest(tmp_path, name))[1]
    assert aadkit.load(manifest(tmp_path, name, trigger="Trigger:7"))[1].eeg_start == B / RATE
    printed = cli("inspect", tmp_path / name)
    assert "Trigger:7,2" in printed and "in doubt, since their sources disagree" in printed


@pytest.mark.parametrize("other", ["Response,  7", "Response,R  7", "Comment,7"])
def test_a_response_is_no_stimulus_of_the_same_number(other, tmp_path):
    path = tmp_path / saved(tmp_path, "s.vhdr", Session())
    markers = path.with_suffix(".vmrk")
    markers.write_text(markers.read_text().replace("S  7", "  7") + f"Mk9={other},101,1,0\n")
    assert starts_of(path) == [A, B] and starts_of(path, other.replace(",", "/")) == [100]


def test_a_response_in_a_table_or_in_a_stream_of_its_own_is_none_either(tmp_path):
    labs.xdf(tmp_path / "x.xdf", Session(), Stream("Keyboard", 0, stamps([100]), ["7"]))
    assert starts_of(tmp_path / "x.xdf") == [A, B]
    table = {"onset": [1, 2, 15], "trial_type": ["response", "sound", "sound"], "value": 7}
    pd.DataFrame(table).to_csv(tmp_path / "s_events.tsv", sep="\t", index=False)
    assert starts_of(tmp_path / saved(tmp_path, "s.edf", Session(markers=()))) == [A, B]


def test_one_columns_value_is_not_anothers(tmp_path):
    table = {"onset": [1, 2, 15], "trial_type": [3, 7, 7], "value": [7, 1, 1]}
    pd.DataFrame(table).to_csv(tmp_path / "s_events.tsv", sep="\t", index=False)
    saved(tmp_path, "s.edf", Session(markers=()))
    codes = np.array([[3.0, 7], [7, 1], [7, 1]])
    columns = Stream("Markers", 0, stamps([RATE, A, B]), codes, ("trial_type", "value"))
    labs.xdf(tmp_path / "x.xdf", Session(markers=()), columns)
    for name in ("s.edf", "x.xdf"):
        with pytest.raises(InputError, match=r"value has it and .*trial_type does not"):
            aadkit.load(manifest(tmp_path, name))[0]
        assert starts_of(tmp_path / name, "trial_type:7") == [A, B]
