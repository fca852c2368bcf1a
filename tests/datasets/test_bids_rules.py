"""BIDS as its specification says: inheritance, n/a, durations, and a row for each talker."""

import labs
import numpy as np
import pandas as pd
import pytest
from labs import RATE, STARTS, TRIAL, Session

import aadkit
from aadkit import InputError
from aadkit.io.eeg import sidecars

EEG = "sub-01/eeg/sub-01_task-a_run-01_eeg.vhdr"
TWO = {"onset": [2, 15], "trial_type": "speech", "stream_1": "a.npy", "stream_2": "b.npy"}


@pytest.fixture
def root(tmp_path):
    (tmp_path / EEG).parent.mkdir(parents=True)
    labs.brainvision(tmp_path / EEG, Session(markers=()))
    labs.manifest(tmp_path, "").unlink()
    return tmp_path


def load(root, events, **options):
    table = pd.DataFrame(events, dtype=object)
    table.to_csv(root / "task-a_events.tsv", sep="\t", index=False, na_rep="n/a")
    return aadkit.load(root, **{"stream_rate": RATE} | options)


def labels(study):
    return [trial.attention.at(np.array([0.5, 9.5])).tolist() for trial in study]


@pytest.mark.parametrize(
    ("files", "chosen"),
    [
        (["task-a", "sub-01/eeg/sub-01_task-a_acq-ear_run-01"], 0),
        (["sub-01/sub-01", "task-a_run-01"], 0),
        (["sub-01/eeg/sub-01_task-a_run-1", "sub-01/eeg/sub-01_task-a", "task-a"], 0),
        (["task-b", "sub-02", "sub-01/eeg/sub-01_task-a_run-02", "../task-a"], None),
    ],
)
@pytest.mark.parametrize("kind", ["events.tsv", "channels.tsv"])
def test_the_lowest_sidecar_without_another_entity_counts(root, files, chosen, kind):
    paths = [root / f"{name}_{kind}" for name in files]
    for path in paths:
        path.touch()
    found = sidecars.find(root / EEG).get(kind)
    for path in paths:
        path.unlink()
    assert found == (None if chosen is None else paths[chosen])


def test_two_sidecars_that_tie_are_refused(root):
    for name in ("task-a", "run-1"):
        (root / f"{name}_channels.tsv").touch()
    with pytest.raises(InputError, match=r"run-1_channels\.tsv and task-a_channels\.tsv both"):
        load(root, TWO)


def test_electrodes_in_two_spaces(root):
    for system, x in (("ACPC", 1), ("CapTrak", 70)):
        stem = root / f"sub-01/eeg/sub-01_space-{system}"
        stem.with_name(f"{stem.name}_electrodes.tsv").write_text(f"name\tx\ty\tz\nT8\t{x}\t0\t0\n")
        frame = f'{{"EEGCoordinateSystem": "{system}", "EEGCoordinateUnits": "mm"}}'
        stem.with_name(f"{stem.name}_coordsystem.json").write_text(frame)
    assert load(root, TWO)[0].positions == {"T8": (0.07, 0, 0)}


@pytest.mark.parametrize("duration", [0, None, 1 / RATE, 10])
@pytest.mark.parametrize("options", [{}, {"trigger": "speech+passive"}])
def test_an_unlabelled_trial_inherits_no_label(root, duration, options):
    events = TWO | {
        "trial_type": ["speech", "passive"],
        "attended": [2, None],
        "duration": duration,
    }
    assert labels(load(root, events, **options)) == [[1, 1], [-1, -1]]


def test_a_key_press_ends_with_its_trial_and_a_cue_does_not(root):
    rows = [(2, "speech", None), (5, "key", 2), (15, "speech", None), (20, "key", 1)]
    events = pd.DataFrame(rows, columns=["onset", "trial_type", "attended"], dtype=object)
    options = {"trigger": "speech", "streams": "a.npy+b.npy"}
    assert labels(load(root, events, **options)) == [[-1, 1], [-1, 0]]
    events["onset"] = [2, 1, 15, 14]
    assert labels(load(root, events, **options)) == [[1, 1], [0, 0]]


def test_only_n_a_is_missing_and_the_dot_is_decimal(root):
    events = TWO | {"onset": [2.125, 15], "condition": ["none", None], "talkers_at": "1,3"}
    first, second = load(root, events)
    assert (first.condition, second.condition, first.eeg_start) == ("none", "", 2.125)


@pytest.mark.parametrize(
    "attended", [[0, 1, 1, 0], [2, 2, 1, 1], [2, None, 1, None], ["no", "yes", "TRUE", None]]
)
def test_each_talker_may_have_a_row(root, attended):
    events = {"onset": [2, 2, 15, 15], "stim_file": ["a.npy", "b.npy"] * 2, "attended": attended}
    study = load(root, events | {"trial_type": ["left", "right"] * 2})
    assert labels(study) == [[1, 1], [0, 0]]
    np.testing.assert_array_equal(study[1].streams, TRIAL.streams)
    np.testing.assert_allclose(study[1].eeg, Session().expected(STARTS[1]), atol=1e-3)


def test_a_talkers_row_may_come_late(root):
    events = {
        "onset": [2, 3.125],
        "duration": 10,
        "stim_file": ["a.npy", "b.npy"],
        "speakers": ["x", "y"],
    }
    (trial,) = load(root, events, streams="stim_file")
    np.testing.assert_array_equal(trial.streams[1][144:], TRIAL.streams[1][:-144])
    assert trial.speakers == "x+y"


@pytest.mark.parametrize("attended", [[None, 1], [1, 2]])
def test_rows_with_unclear_labels_are_refused(root, attended):
    with pytest.raises(InputError, match="rows of one trial have the labels"):
        load(root, {"onset": 2, "stim_file": ["a.npy", "b.npy"], "attended": attended})


def test_a_trial_with_one_talker_is_left_out(root, caplog):
    study = load(root, TWO | {"stream_2": [None, "b.npy"], "attended": [1, None]})
    assert labels(study) == [[-1, -1]] and study[0].eeg_start == 15
    assert "1 trial(s) have fewer than 2 streams" in caplog.text


@pytest.mark.parametrize(
    ("duration", "options", "seconds"),
    [
        (10000, {}, 10),
        (9, {}, 9),
        (5.25, {}, None),
        (1280, {}, None),
        (10, {"stream_rate": RATE / 2}, None),
        (5.25, {"duration": "events"}, 5.25),
        (5.25, {"duration": "streams"}, 10),
    ],
)
def test_a_duration_is_compared_with_the_streams(root, duration, options, seconds):
    events = TWO | {"duration": duration, "attended": 1}
    if seconds:
        study = load(root, events, **options)
        assert study[1].attention.seconds(study[1].duration, 2).tolist() == [seconds, 0]
    else:
        with pytest.raises(InputError, match=f"duration {duration} s, and its stream lasts"):
            load(root, events, **options)


def test_a_sound_that_had_no_room_was_stopped(root):
    assert load(root, TWO | {"onset": [2, 9], "duration": 5.25})[0].duration == 5.25


def test_a_beep_is_no_talker_and_bad_snr_no_bad_span(root):
    np.save(root / "beep.npy", np.ones(RATE))
    files = ["a.npy", "b.npy", "beep.npy", "face.png"]
    (trial,) = load(
        root,
        {
            "onset": [2, 2.5, 3, 3],
            "stim_file": files,
            "trial_type": "bad_snr",
            "duration": [10, 10, 0, 0],
        },
    )
    assert trial.talkers == 2 and np.isfinite(trial.eeg).all()


def test_rows_that_end_trials_start_none(root):
    events = TWO | {"onset": [2, 12], "trial_type": ["start", "end"]}
    with pytest.raises(InputError, match="Say which events start a trial"):
        load(root, events)
    assert len(load(root, events, trigger="start")) == 1
