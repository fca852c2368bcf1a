"""Breaks, epochs and rates: a sample is at its true time, or the trial is refused."""

from dataclasses import replace

import labs
import mne
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from labs import EEG, RATE, RECORD, STARTS, TRIAL, Session, levels, manifest, saved

import aadkit
from aadkit import InputError, Trial
from aadkit.io.eeg.formats import open_eeg
from aadkit.io.eeg.timestamps import regularise
from aadkit.io.eeg.trigger_codes import find_pauses
from aadkit.io.lengths import check_lengths
from aadkit.io.triggers import occurrences

TIMED = ["s.edf", "s.bdf", "s.vhdr", "s.set", "s.xdf", "s.csv", "s.txt", "s.mat"]
CUT = Session(cuts=((5 * RATE, 5 * RATE + 96), (13 * RATE, 14 * RATE), (26 * RATE, 27 * RATE + 64)))


def with_markers(name, session):
    """FieldTrip has no events, so there they are on a channel."""
    pulses = levels(*((sample, 1, 7) for sample, _ in session.markers))
    return session.adding("Trigger", pulses) if name == "s.mat" else session


@pytest.mark.slow
@pytest.mark.parametrize("name", TIMED)
@settings(max_examples=8)
@given(st.integers(0, 10**6))
def test_markers_keep_their_times_whatever_is_cut(name, tmp_path_factory, seed):
    rng, grain = np.random.default_rng(seed), RECORD if "df" in name[2:] and "x" not in name else 1
    firsts = grain * (
        np.sort(rng.choice(np.arange(1, 8), rng.integers(1, 6), False)) * 400 // grain
    )
    lengths = grain * np.ceil(2 ** rng.uniform(0, 8.4, len(firsts)) / grain).astype(int)
    session = Session(cuts=tuple(zip(firsts.tolist(), (firsts + lengths).tolist(), strict=True)))
    marked = np.sort(rng.choice(session.kept[2::8], 12, replace=False))
    session = replace(session, markers=tuple((int(n), "7") for n in marked))
    folder = tmp_path_factory.mktemp("cut")
    recording = open_eeg(folder / saved(folder, name, with_markers(name, session)))
    found = np.array([e.time for e in occurrences(recording.all_events, "7")]) * recording.rate
    np.testing.assert_allclose(found, marked, atol=0.5)
    eeg = [channel for channel in recording.channels if channel not in recording.non_eeg]
    samples = recording.read(eeg, 0, recording.duration)
    assert np.flatnonzero(np.isfinite(samples[:, 0])).tolist() == session.kept.tolist()
    np.testing.assert_allclose(samples[session.kept], session.stored, atol=1e-3)


@pytest.mark.parametrize("name", TIMED)
def test_what_is_known_to_be_missing_is_a_gap_in_the_trial(cli, name, tmp_path):
    path = manifest(tmp_path, saved(tmp_path, name, with_markers(name, CUT)))
    for trial, start in zip(aadkit.load(path), STARTS, strict=True):
        np.testing.assert_allclose(trial.eeg, CUT.expected(start), atol=1e-3)
    by_time = aadkit.load(manifest(tmp_path, name, {"eeg_start": 15}))[0]
    np.testing.assert_allclose(by_time.eeg[:50], EEG[STARTS[1] :][:50], atol=1e-3)
    assert "Gaps: 0.75" in cli("inspect", tmp_path / name)


def test_eeglab_marks_cuts_with_a_number_where_events_are_numbers(tmp_path):
    path = manifest(tmp_path, saved(tmp_path, "s.set", CUT, numeric=True))
    np.testing.assert_allclose(aadkit.load(path)[0].eeg, CUT.expected(STARTS[0]), atol=1e-3)


@pytest.mark.parametrize(("before", "lost"), [(0, 64), (2 * RATE, 0)])
def test_a_cut_at_a_files_start_counts_only_if_the_trial_lacks_it(before, lost, tmp_path):
    session = Session(EEG[: before + 10 * RATE], markers=((999, "7"),), cuts=((0, before + lost),))
    trial = aadkit.load(manifest(tmp_path, saved(tmp_path, "s.set", session), {}))[0]
    np.testing.assert_allclose(trial.eeg, session.expected(before), atol=1e-3)


def paused():
    status = levels(*((n, 6, 7) for n in STARTS), (0, RATE, 1 << 16), (5 * RATE, RATE, 1 << 16))
    return Session(markers=()).adding("Status", status | 1 << 20)


@pytest.mark.parametrize("name", ["s.bdf", "s.vhdr", "s.set", "s_eeg.fif", "joined_eeg.fif"])
def test_a_break_of_unknown_length_is_refused_and_can_be_split(name, tmp_path):
    if name.startswith("joined"):
        halves = [Session().raw().crop(*times) for times in [(0, 5 - 1 / RATE), (5,)]]
        mne.concatenate_raws(halves).save(tmp_path / name, verbose="error")
    else:
        broken = Session(cuts=((5 * RATE, 6 * RATE),), timed=False)
        saved(tmp_path, name, paused() if name == "s.bdf" else broken)
    study = aadkit.load(manifest(tmp_path, name))
    with pytest.raises(InputError, match=r"break .* at 5\.000 s .* duration 3\.000.*start 5\.000"):
        study[0]
    assert np.isfinite(study[1].eeg).all()
    rows = [
        {"trigger": 7, "occurrence": 1, "duration": 3},
        {"eeg_start": 5, "stream_start": 4},
        {"trigger": 7, "occurrence": 1, "eeg_start": 4},
    ]
    study = aadkit.load(manifest(tmp_path, name, *rows[:2]))
    assert [trial.duration for trial in study] == [3, 6]
    with pytest.raises(InputError, match="between the trial's start and"):
        aadkit.load(manifest(tmp_path, name, rows[2]))[0]


def test_a_raw_in_python_has_the_same_breaks(tmp_path):
    raw = mne.io.read_raw(tmp_path / saved(tmp_path, "s.set", CUT), verbose="error")
    trial = Trial.from_raw(raw, TRIAL.streams, RATE, start=2)
    np.testing.assert_allclose(trial.eeg, CUT.expected(STARTS[0]), atol=1e-3)
    raw = mne.io.read_raw(tmp_path / saved(tmp_path, "s.bdf", paused()), verbose="error")
    with pytest.raises(InputError, match=r"break .* at 5\.000 s \(a pause"):
        Trial.from_raw(raw, TRIAL.streams, RATE, start=2)


def epochs(raw=None):
    events = np.array([[start, 0, 7] for start in STARTS])
    options = {"reject_by_annotation": False, "verbose": "error"}
    return mne.Epochs(raw or Session().raw(), events, {"go": 7}, -1, 10, None, **options)


@pytest.mark.parametrize("name", ["s.set", "s.mat", "s-epo.fif"])
def test_epochs_are_placed_by_their_own_times(name, tmp_path):
    if name.endswith("fif"):
        epochs().save(tmp_path / name, verbose="error")
    else:
        spans = [(start - RATE, start + 10 * RATE) for start in STARTS]
        saved(tmp_path, name, Session(), epochs=spans, lead=RATE)
    for rows in ([], [{"epoch": 1}, {"epoch": 2}]):
        for trial, start in zip(aadkit.load(manifest(tmp_path, name, *rows)), STARTS, strict=True):
            np.testing.assert_allclose(trial.eeg, Session().expected(start), atol=1e-3)
    for row, message in [
        ({}, "holds 2 epochs"),
        ({"epoch": 3}, "no epoch 3"),
        ({"epoch": 1, "eeg_start": 3}, "the end of epoch 1"),
    ]:
        with pytest.raises(InputError, match=message):
            aadkit.load(manifest(tmp_path, name, row))[0]


def test_epochs_in_python_start_at_their_time_zero():
    trials = Trial.from_epochs(epochs(), [TRIAL.streams] * 2, RATE, [0, 1], subject="A")
    assert [(t.subject, t.trial, *t.attention.talkers) for t in trials] == [
        ("A", "1", 0),
        ("A", "2", 1),
    ]
    np.testing.assert_allclose(trials[1].eeg, Session().expected(STARTS[1]), atol=1e-6)
    with pytest.raises(InputError, match="2 epochs"):
        Trial.from_raw(epochs(), TRIAL.streams, RATE)
    with pytest.raises(InputError, match="one for each epoch"):
        Trial.from_epochs(epochs(), [TRIAL.streams], RATE)


@pytest.mark.parametrize(("name", "options"), [("s.set", {}), ("s.mat", {"fsample": None})])
def test_one_trial_whose_time_starts_before_zero(caplog, name, options, tmp_path):
    span = [(STARTS[0] - 96, STARTS[0] + 10 * RATE)]
    saved(tmp_path, name, Session(), epochs=span, lead=96, **options)
    for row in ({}, {"eeg_start": 0}, {"eeg_start": 0.75}):
        trial = aadkit.load(manifest(tmp_path, name, row))[0]
        np.testing.assert_allclose(trial.eeg, Session().expected(STARTS[0]), atol=1e-3)
        assert ("counts from its first sample" in caplog.text) == bool(row.get("eeg_start"))


def test_a_rate_that_the_file_contradicts_is_refused(tmp_path):
    with pytest.raises(InputError, match="fsample says 100 Hz, and its time axis 128"):
        open_eeg(tmp_path / saved(tmp_path, "s.mat", Session(), fsample=100))
    with pytest.raises(InputError, match="given as 125 Hz, and its column Time"):
        open_eeg(tmp_path / saved(tmp_path, "s.csv", Session()), rate=125)


def test_a_placed_trial_that_fills_its_file_at_another_rate_is_refused(tmp_path):
    saved(tmp_path, "s.vhdr", Session(EEG[: 12 * RATE], markers=()))
    assert aadkit.load(manifest(tmp_path, "s.vhdr", {"eeg_start": 0}))[0].duration == 10
    with pytest.raises(InputError, match="lengths disagree"):
        aadkit.load(manifest(tmp_path, "s.vhdr", {"eeg_start": 2}, stream_rate=2 * RATE))[0]


@pytest.mark.parametrize(
    ("eeg", "heard", "rates", "wrong"),
    [
        ([42.5, 43], [40, 40], (128, 64), False),
        ([50], [40], (128, 64), False),
        ([40], [46], (500, 50), False),
        ([5, 6], [3, 4], (128, 64), False),
        ([40, 12, 40], [40, 40, 40], (128, 64), False),
        ([40], [20], (128, 128), True),
        ([42.5], [20], (128, 128), True),
        ([20], [40], (256, 64), True),
        ([61.44, 102.4], [60, 100], (500, 64), True),
        ([60], [55.125], (128, 48000), True),
    ],
)
def test_a_wrong_rate_is_told_from_a_tail(eeg, heard, rates, wrong):
    if wrong:
        with pytest.raises(InputError, match="lengths disagree"):
            check_lengths(eeg, heard, *rates)
    assert check_lengths(eeg, heard, *rates, tail=30 if wrong else None) is None


@pytest.mark.parametrize("empty", ["", "n/a"])
def test_a_forgotten_start_is_not_zero(empty, tmp_path):
    name = saved(tmp_path, "s.vhdr", Session())
    with pytest.raises(InputError, match="row 3, column eeg_start: it is empty"):
        aadkit.load(manifest(tmp_path, name, {"eeg_start": 2}, {"eeg_start": empty}))
    rows = [{"eeg_start": 2}, {"eeg_start": empty, "trigger": 7, "occurrence": 2}]
    assert len(aadkit.load(manifest(tmp_path, name, *rows))) == 2


def delays(kind, true, rng):
    """How late each sample is stamped."""
    if kind == "jitter":
        return rng.normal(0, 0.002, len(true))
    if kind == "bursts":  # all that arrive together get one stamp
        return np.ceil(true / 0.064) * 0.064 - true
    if kind == "chunks":  # a chunk's stamps count back from its arrival
        return rng.exponential(0.003, 9999)[(true / 0.064).astype(int)]
    return np.where((true > 30) & (true < 34), 34 - true, 0)  # a stall that loses nothing


@pytest.mark.parametrize("kind", ["jitter", "bursts", "chunks", "stall"])
@pytest.mark.parametrize(("rate", "nominal"), [(500.04, 500), (250, 256), (500, 0)])
def test_losses_are_told_from_lateness(kind, rate, nominal):
    rng, size = np.random.default_rng(1), round(0.064 * rate)
    lost = np.r_[100 * size : 103 * size, 700 * size : 712 * size]
    kept = np.setdiff1d(np.arange(round(90 * rate)), lost)
    true = (kept + 0.5) / rate
    axis = regularise(7000 + true + delays(kind, true, rng), nominal)
    assert axis.rate == pytest.approx(rate, rel=2e-4)
    assert len(axis.dropped_samples) == 2
    np.testing.assert_allclose(list(axis.dropped_samples), [100 * size, 697 * size], atol=1)
    np.testing.assert_allclose(list(axis.dropped_samples.values()), [3 * size, 12 * size], atol=1)


def test_a_clock_that_is_set_back_is_a_break(tmp_path):
    times = labs.stamps(np.arange(len(EEG))) - 100 * (np.arange(len(EEG)) >= 5 * RATE)
    labs.write_xdf(tmp_path / "s.xdf", labs.Stream("EEG", RATE, times, EEG))
    with pytest.raises(InputError, match=r"at 5\.00. s \(its clock steps back"):
        aadkit.load(manifest(tmp_path, "s.xdf", {"eeg_start": 2}))[0]


@pytest.mark.parametrize(("size", "jitter"), [(25, 0.002), (25, 0.01), (125, 0.03)])
def test_the_jitter_of_chunks_makes_no_holes(size, jitter):
    kept = np.r_[:5000, 5250:15000]
    late = np.random.default_rng(0).normal(0, jitter, 999)[kept // size]
    axis = regularise(7000 + kept / 250 + late, 250)
    assert list(axis.dropped_samples) == [5000]
    assert axis.dropped_samples[5000] == pytest.approx(250, abs=1 + 250 * jitter)


def test_a_source_that_was_restarted_is_one_recording(caplog, tmp_path):
    session = Session(cuts=((5 * RATE, 7 * RATE),))
    runs = np.split(session.kept, [5 * RATE])
    parts = [labs.Stream("EEG", RATE, labs.stamps(n), EEG[n], source_id="a") for n in runs]
    other = labs.Stream("EEG", RATE, labs.stamps(session.kept), -session.stored, source_id="b")
    words = labs.Stream("Markers", 0, labs.stamps([999]), ["boundary"])
    labs.write_xdf(tmp_path / "s.xdf", *parts, other, words)
    trial = aadkit.load(manifest(tmp_path, "s.xdf", {"eeg_start": 2}, eeg_stream="a"))[0]
    np.testing.assert_allclose(trial.eeg, session.expected(STARTS[0]), atol=1e-3)
    assert not caplog.text
    with pytest.raises(InputError, match=r"3 streams .* EEG \(a\), EEG \(b\)"):
        open_eeg(tmp_path / "s.xdf")


def test_a_pause_shows_though_the_last_input_rises_with_it():
    assert find_pauses(levels((99, 50, 3 << 15), (149, 500, 1 << 15))).tolist() == [99]
    assert not find_pauses(levels((99, 6, -7))).size


@pytest.mark.parametrize("lead", [0, 64])
def test_a_cut_at_a_files_end_leaves_a_shorter_trial(lead, tmp_path):
    cuts = ((0, lead), (8 * RATE, 10 * RATE))
    session = Session(EEG[: 10 * RATE], markers=((999, "7"),), cuts=cuts)
    trial = aadkit.load(manifest(tmp_path, saved(tmp_path, "s.set", session), {}))[0]
    np.testing.assert_allclose(trial.eeg, session.expected(0)[: 8 * RATE], atol=1e-3)


@pytest.mark.parametrize("text", ["BAD_move", "boundary"])
@pytest.mark.parametrize("name", ["s.vhdr", "s-epo.fif"])
def test_what_mne_marked_is_a_gap_in_what_it_saves(name, text, tmp_path):
    raw = Session().raw()
    raw.annotations.append(5, 1, text)
    if name == "s.vhdr":
        raw.export(tmp_path / name, verbose="error")
    else:
        epochs(raw).save(tmp_path / name, verbose="error")
    trial = aadkit.load(manifest(tmp_path, name))[0]
    assert np.flatnonzero(np.isnan(trial.eeg[:, 0])).tolist() == list(range(3 * RATE, 4 * RATE))


def test_epochs_are_refused_across_a_join_or_at_a_wrong_rate(tmp_path):
    joined = epochs(Session(cuts=((5 * RATE, 6 * RATE),)).raw())
    with pytest.raises(InputError, match=r"break .* at 3\.000 s"):
        Trial.from_epochs(joined, [TRIAL.streams] * 2, RATE)
    with pytest.raises(InputError, match="lengths disagree"):
        Trial.from_epochs(epochs(), [TRIAL.streams] * 2, 2 * RATE)
    epochs().save(tmp_path / "s-epo.fif", verbose="error")
    with pytest.raises(InputError, match="lengths disagree"):
        aadkit.load(manifest(tmp_path, "s-epo.fif", stream_rate=2 * RATE))[0]


def test_an_epoch_may_run_on_after_its_trial(tmp_path):
    saved(tmp_path, "s.mat", Session(), epochs=[(RATE, 15 * RATE)], lead=RATE)
    trial = aadkit.load(manifest(tmp_path, "s.mat", {}))[0]
    np.testing.assert_allclose(trial.eeg, Session().expected(STARTS[0]), atol=1e-3)
