"""Where files say a thing twice and disagree, a trial is at its true time or is refused."""

from dataclasses import replace

import labs
import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from labs import EEG, RATE, SECONDS, STARTS, TRIAL, Session, Stream, levels, manifest, saved

import aadkit
from aadkit import InputError
from aadkit.io.eeg.recording import Event, Recording
from aadkit.io.end_triggers import contradictions
from aadkit.io.lengths import rate_errors, stretch_of

A, B = STARTS
LENGTH = SECONDS * RATE
ENDS = tuple((start + LENGTH, "8") for start in STARTS)
SAMPLES = np.arange(len(EEG))
IN_CHANNEL = ("s.mat",)  # FieldTrip has no events


def written(folder, name, session, **options):
    if name in IN_CHANNEL:
        pulses = levels(*((n, 3, int(code)) for n, code in session.markers))
        session = replace(session, markers=()).adding("Trigger", pulses)
    return saved(folder, name, session, **options)


def signed(rng, low, high):
    return rng.choice([-1, 1]) * rng.uniform(low, high)


def wrong_stream_rate(folder, name, rng):
    late = rng.integers(3)
    session = Session(markers=(*Session().markers, *((n + late, code) for n, code in ENDS)))
    rate = rng.choice([64, 100, 200, 250, 256, 500, 512])
    return manifest(folder, written(folder, name, session), stream_rate=rate)


def trigger_sent_twice(folder, name, rng):
    markers = ((A, "7"), (A + rng.integers(5, 60), "7"), (B, "7"))
    return manifest(folder, written(folder, name, Session(markers=markers)))


def sources_apart(folder, name, rng):
    shift = round(signed(rng, 0.05, 1.9) * RATE)
    markers = [(A + shift, "7"), (B + shift, "7")][rng.integers(2) :]
    session = Session(markers=tuple(markers)).adding("Trigger", levels((A, 4, 7), (B, 4, 7)))
    return manifest(folder, saved(folder, name, session))


def onset_or_sample(folder, name, rng):
    table = pd.DataFrame({"onset": np.array(STARTS) / RATE, "trial_type": "go", "sample": STARTS})
    column, unit = [("onset", 1), ("sample", RATE)][rng.integers(2)]
    errors = [table[column] * rng.choice([-0.5, 0.024, 1, 999]), unit * signed(rng, 0.1, 1.9)]
    table[column] = table[column] + errors[rng.integers(2)] * np.array([rng.integers(2), 1])
    table.to_csv(folder / "s_events.tsv", sep="\t", index=False)
    session = Session() if rng.integers(3) else Session(markers=((999, "1"),))
    return manifest(folder, written(folder, name, session), trigger="go")


def sound_after_trigger(folder, name, rng):
    copy = np.zeros(len(EEG))
    for start in STARTS:
        copy[start : start + LENGTH] = np.rint(100 * sum(TRIAL.streams)[:, 0])
    markers = tuple((n + round(signed(rng, 0.07, 1.4) * RATE), "7") for n in STARTS)
    return manifest(folder, written(folder, name, Session(markers=markers).adding("Audio", copy)))


def record_times_jump(folder, name, rng):
    at, jump = rng.integers(1, 27) * RATE, rng.choice([0.25, 3, 4000])
    clocks = [lambda n: n / RATE + jump * (n >= at), lambda n: n / RATE]
    quirks = {"clock": clocks[0], "notes_clock": clocks[rng.integers(2)], "closed": rng.integers(2)}
    return manifest(folder, saved(folder, name, Session(), form="C", **quirks))


def eeg_clock_is_off(folder, name, rng):
    jump = rng.choice([-1e5, -20, -3, 30, 600, 2e5])
    error = jump * (rng.integers(1, 27) * RATE <= SAMPLES) if rng.integers(3) else 50 * jump
    checked = tuple(5000 + np.arange(0, 28, 5.0))
    eeg = Stream("EEG", RATE, labs.stamps(SAMPLES) + error, EEG, checked=checked)
    markers = Stream("Markers", 0, labs.stamps(STARTS, 1), ["7", "7"], checked=checked)
    labs.write_xdf(folder / name, eeg, markers)
    return manifest(folder, name)


def clock_against_counter(folder, name, rng):
    # Whole turns of the counter, which are 2 s, would contradict nothing.
    jump = rng.choice([-4, 0, 2, 20]) + rng.uniform(0.9, 1.1)
    return manifest(
        folder, saved(folder, name, Session(), error=jump * (64 * rng.integers(8, 48) <= SAMPLES))
    )


def rate_against_time_axis(folder, name, rng):
    rate = {"s.set": "srate", "s.mat": "fsample"}[name]
    return manifest(folder, written(folder, name, Session(), **{rate: rng.choice([64, 125, 256])}))


EVERY = sorted(labs.WRITERS)
WITH_NAMES = [name for name in EVERY if name != "s.txt"]  # OpenBCI's columns are fixed
CASES = [
    *(
        (plant, name)
        for plant in (wrong_stream_rate, trigger_sent_twice, onset_or_sample)
        for name in EVERY
    ),
    *((sound_after_trigger, name) for name in WITH_NAMES),
    *((sources_apart, name) for name in WITH_NAMES if name not in IN_CHANNEL),
    (record_times_jump, "s.edf"),
    (record_times_jump, "s.bdf"),
    (eeg_clock_is_off, "s.xdf"),
    (clock_against_counter, "s.txt"),
    (rate_against_time_axis, "s.set"),
    (rate_against_time_axis, "s.mat"),
]


def is_true(trial, start, within=0):
    """Whether it is the EEG from ``start``, to so many samples. A break may take its end."""
    count = min(len(trial.eeg), LENGTH - 2)
    return (
        trial.stream_rate == RATE
        and SECONDS - 1 <= trial.duration < SECONDS + 0.03
        and any(
            np.allclose(trial.eeg[:count], EEG[start + error :][:count], atol=0.03)
            for error in range(-within, within + 1)
        )
    )


@pytest.mark.slow
@pytest.mark.parametrize(("plant", "name"), CASES, ids=lambda x: getattr(x, "__name__", x))
@settings(max_examples=10)
@given(st.integers(0, 10**6))
@example(977)
def test_one_contradiction_misplaces_no_trial(plant, name, tmp_path_factory, seed):
    study = aadkit.load(plant(tmp_path_factory.mktemp("odd"), name, np.random.default_rng(seed)))
    try:
        trials = list(study)
    except InputError:
        assert plant is not sound_after_trigger  # the copy settles it
        return
    for trial, start in zip(trials, STARTS, strict=True):
        assert is_true(trial, start, within=plant is sound_after_trigger)


@pytest.mark.parametrize("name", EVERY)
def test_what_is_said_twice_alike_is_read(name, tmp_path):
    table = {"onset": np.array(STARTS) / RATE, "value": 7, "sample": np.array(STARTS) + 1}
    pd.DataFrame(table).to_csv(tmp_path / "s_events.tsv", sep="\t", index=False)
    session = Session(markers=(*Session().markers, *ENDS))
    assert all(
        map(is_true, aadkit.load(manifest(tmp_path, written(tmp_path, name, session))), STARTS)
    )


@pytest.mark.parametrize(
    ("onsets", "samples", "markers", "message"),
    [
        ((2000, 15000), STARTS, (), ""),
        ((2, 15), (A * 8, B * 8), (), ""),
        ((3.5, 16.5), STARTS, STARTS, ""),
        ((2, 15), (A + 99, B + 99), STARTS, ""),
        ((2.25, 15.25), STARTS, STARTS, "onset 2.25 s"),
        ((2, 16.5), STARTS, (), "onset 16.5 s, and its sample lies at 15 s"),
    ],
)
def test_the_recording_settles_onset_against_sample(onsets, samples, markers, message, tmp_path):
    table = pd.DataFrame(
        {"onset": onsets, "trial_type": "go", "sample": samples, "attended": [1, 2]}
    )
    table.to_csv(tmp_path / "s_events.tsv", sep="\t", index=False)
    name = saved(tmp_path, "s.vhdr", Session(markers=tuple((n, "1") for n in markers)))
    labels = {"attended": "s_events.tsv", "onsets_from": "recording"}
    study = aadkit.load(manifest(tmp_path, name, trigger="go", **labels))
    if message:
        with pytest.raises(InputError, match=message):
            study[1]
    else:
        assert (
            all(map(is_true, study, STARTS))
            and study[1].attention.at(np.arange(10)).tolist() == [1] * 10
        )


@pytest.mark.parametrize("name", ["s.edf", "s.bdf"])
@pytest.mark.parametrize("form", "CD")
@pytest.mark.parametrize("stored", [False, True])
def test_annotations_follow_the_records_that_hold_them(name, form, stored, tmp_path):
    session = Session(markers=((A + 5, "7"), (B + 5, "7"), (999, "+5")))
    quirks = {"clock": lambda n: 0.5 + n / RATE + 3 * (n >= 13 * RATE), "closed": False}
    quirks |= {"notes_clock": lambda n: 0.5 + n / RATE} if stored else {}
    study = aadkit.load(manifest(tmp_path, saved(tmp_path, name, session, form=form, **quirks)))
    assert is_true(study[0], A + 5)
    if form == "D" and stored:  # the specification says otherwise, so that settles nothing
        with pytest.raises(InputError, match="seem to count the stored samples"):
            study[1]
    else:
        assert is_true(study[1], B + 5)


def test_an_edf_whose_records_are_at_another_rate_is_refused(tmp_path):
    name = saved(tmp_path, "s.edf", Session(), clock=lambda n: n / 100)
    with pytest.raises(InputError, match=r"lasts 0\.125 s, and their own times lie 0\.16 s"):
        aadkit.load(manifest(tmp_path, name))[0]
    saved(tmp_path, "s.edf", Session(), clock=lambda n: 0, notes_clock=lambda n: n / RATE)
    assert is_true(aadkit.load(manifest(tmp_path, name))[1], B)


def test_a_raw_that_is_mostly_gap_is_refused():
    raw = Session().raw()
    raw.annotations.append(3, 8, "boundary")
    with pytest.raises(InputError, match="8 s of the trial's 10 s have no EEG"):
        aadkit.Trial.from_raw(raw, TRIAL.streams, RATE, start=2)


def test_a_real_dropout_is_no_leap_but_may_swallow_a_trial(tmp_path):
    kept = np.setdiff1d(SAMPLES, np.arange(3 * RATE, 14 * RATE))
    eeg = Stream("EEG", RATE, labs.stamps(kept), EEG[kept], checked=tuple(range(5000, 5028, 5)))
    labs.write_xdf(tmp_path / "s.xdf", eeg, Stream("Markers", 0, labs.stamps(STARTS), ["7", "7"]))
    study = aadkit.load(manifest(tmp_path, "s.xdf"))
    assert is_true(study[1], B)
    with pytest.raises(InputError, match=r"s of the trial's 10 s have no EEG.* jump by 1[01]"):
        study[0]


@pytest.mark.parametrize("after", [0.03, 1, 2.5, -5, -3])
def test_a_cue_or_a_question_is_no_wrong_rate(after, tmp_path):
    others = tuple((n + round(after * RATE), "8") for n, _ in ENDS)
    name = saved(tmp_path, "s.vhdr", Session(markers=(*Session().markers, *others)))
    assert all(map(is_true, aadkit.load(manifest(tmp_path, name)), STARTS))


def test_a_duration_overrules_an_end_trigger(tmp_path):
    name = saved(tmp_path, "s.vhdr", Session(markers=(*Session().markers, *ENDS)))
    with pytest.raises(InputError, match=r"last 5 s, and trigger .* after 10 s.* stream_rate"):
        aadkit.load(manifest(tmp_path, name, stream_rate=2 * RATE))[0]
    assert aadkit.load(manifest(tmp_path, name, stream_rate=2 * RATE, duration=5))[0].duration == 5


def test_trials_overlap_only_where_one_sound_plays_on(tmp_path):
    name = saved(tmp_path, "s.vhdr", Session())
    with pytest.raises(InputError, match="overlaps trial 1, which starts 4 s after"):
        aadkit.load(manifest(tmp_path, name, {"eeg_start": 2}, {"eeg_start": 6}))[0]
    for rows in (
        [{"eeg_start": 2}, {"eeg_start": 6, "stream_start": 4}],
        [{"eeg_start": 2}, {"eeg_start": 6, "subject": "another"}],
        [{"eeg_start": 2, "duration": 10}, {"eeg_start": 6}],
    ):
        assert is_true(aadkit.load(manifest(tmp_path, name, *rows))[0], A)


@pytest.mark.parametrize("bits", [16, 32])
@pytest.mark.parametrize("other", ["zeros", "noise"])
def test_a_clipped_cnt_ends_with_its_samples(bits, other, tmp_path):
    junk = np.random.default_rng(0).uniform(-1600, 1600, (999, 8)) * (other == "noise")
    saved(tmp_path, "s.cnt", Session(np.vstack([EEG, junk])), bits=bits, stated=len(EEG))
    trial = aadkit.load(manifest(tmp_path, "s.cnt", {}, stream_1="", stream_2=""))[0]
    np.testing.assert_allclose(trial.eeg, EEG, atol=1e-3)


def test_a_vectorized_file_that_is_cut_short_is_refused(tmp_path):
    path = tmp_path / saved(tmp_path, "s.vhdr", Session())
    layout = f"VECTORIZED\nDataPoints={len(EEG)}"
    path.write_text(path.read_text("utf-8").replace("MULTIPLEXED", layout), "utf-8")
    content = EEG.T.astype("<f4").tobytes()
    path.with_suffix(".eeg").write_bytes(content)
    assert is_true(aadkit.load(manifest(tmp_path, path.name))[0], A)
    path.with_suffix(".eeg").write_bytes(content[:-3200])
    with pytest.raises(InputError, match=f"{len(EEG)} DataPoints, and s.eeg holds"):
        aadkit.load(manifest(tmp_path, path.name))[0]


@pytest.mark.parametrize(
    ("markers", "message"),
    [
        (
            ((1, "7"), (5, "8"), (14, "7"), (24, "8"), (27, "7"), (37, "8")),
            "marks the end of other",
        ),
        (((1, "7"), (14, "7"), (27, "7"), (5, "7")), "starts other trials, comes after 4 s"),
    ],
)
def test_a_trial_that_was_broken_off_is_refused(markers, message, tmp_path):
    session = Session(np.vstack([EEG, EEG]), markers=tuple((t * RATE, code) for t, code in markers))
    sent = sorted(time for time, code in markers if code == "7")
    rows = ({"trigger": 7, "occurrence": sent.index(start) + 1} for start in (1, 14, 27))
    study = aadkit.load(manifest(tmp_path, saved(tmp_path, "s.vhdr", session), *rows))
    assert is_true(study[1], 14 * RATE)
    with pytest.raises(InputError, match=message):
        study[0]


def test_one_occurrence_has_one_sound(tmp_path):
    np.save(tmp_path / "c.npy", TRIAL.streams[0][::-1])
    np.save(tmp_path / "d.npy", TRIAL.streams[1][::-1])
    rows = [{}, {"stream_1": "c.npy", "stream_2": "d.npy"}]
    path = manifest(tmp_path, saved(tmp_path, "s.vhdr", Session()), *rows, trigger=7, occurrence=1)
    with pytest.raises(InputError, match="starts 0 s after it"):
        aadkit.load(path)[0]


def test_one_wild_timestamp_is_no_jump(tmp_path):
    eeg = Stream("EEG", RATE, labs.stamps(SAMPLES) * (SAMPLES != 999), EEG)
    labs.write_xdf(tmp_path / "s.xdf", eeg, Stream("Markers", 0, labs.stamps(STARTS), ["7", "7"]))
    assert all(map(is_true, aadkit.load(manifest(tmp_path, "s.xdf")), STARTS))


def false_refusals(studies, trials, fixed):
    """Count the studies in which three unrelated triggers of each trial pass for a contradiction.
    They come at random times, or at one ``fixed`` random time in every trial."""
    rng, refused = np.random.default_rng(trials), 0
    for _ in range(studies):
        starts, delays = 120.0 * np.arange(trials), rng.uniform(1, 119, (1 if fixed else trials, 3))
        events = [
            Event(t, (str(k),), "x") for own in starts[:, None] + delays for k, t in enumerate(own)
        ]
        recording = Recording(RATE, 120 * trials * RATE, (), None, events=tuple(events))
        found = contradictions(
            recording, starts, np.full(trials, 60.0), rate_errors(64, None), (), False
        )
        refused += any(found)
    return refused


@pytest.mark.parametrize(
    ("trials", "fixed", "most"), [(1, False, 2), (2, False, 1), (8, False, 0), (8, True, 20)]
)
def test_unrelated_triggers_seldom_refuse_a_study(trials, fixed, most):
    assert false_refusals(200, trials, fixed) <= most


def test_an_edfs_annotations_outside_its_samples_or_with_signed_texts(tmp_path):
    session = Session(markers=((5, "7"), (A, "+3\x147"), (B, "7")))
    name = saved(tmp_path, "s.edf", session, notes_clock=lambda n: -12 if n == 5 else n / RATE)
    assert all(map(is_true, aadkit.load(manifest(tmp_path, name)), STARTS))


def test_offsets_of_another_clock_are_not_extrapolated_to_unix_time(tmp_path):
    checked = tuple(range(5000, 5028, 5))
    eeg = Stream("EEG", RATE, labs.stamps(SAMPLES) + 1.7e9, EEG, checked=checked, drift=1e-8)
    markers = Stream("Markers", 0, labs.stamps(STARTS) + 1.7e9, ["7", "7"], checked=checked)
    labs.write_xdf(tmp_path / "s.xdf", eeg, markers)
    assert all(map(is_true, aadkit.load(manifest(tmp_path, "s.xdf")), STARTS))


def test_trials_of_different_lengths_tell_any_rate_from_a_steady_lag():
    seconds, known = np.array([55.0, 58, 61.5]), np.zeros(0)
    assert stretch_of(seconds * 70 / 60, seconds, known, 0.02, True) == pytest.approx(70 / 60)
    assert not any(stretch_of(seconds + lag, seconds, known, 0.02, True) for lag in (0.3, 1, 3, 9))
