from itertools import cycle, pairwise

import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

from aadkit import InputError
from aadkit.core.trial import TrialInfo
from aadkit.pipeline import protocols
from aadkit.pipeline.protocols import PROTOCOLS, choose_protocol
from aadkit.pipeline.sharing import Origin, Sharing

SEPARATED = {
    "auto": [],
    "loto": [],
    "loao": ["stimulus"],
    "lospo": ["speakers"],
    "loso": ["subject"],
    "losao": ["subject", "stimulus"],
    "losso": ["subject", "speakers"],
}
groups = st.sampled_from(["a", "b", "c", "d", "e+f", "f+g", "h+i", "j"])
studies = st.lists(
    st.lists(st.tuples(groups, groups), min_size=6, max_size=12), min_size=2, max_size=5
)


def sharing(trials):
    return Sharing([trial if isinstance(trial, Origin) else Origin(trial) for trial in trials])


def split(trials, protocol, *more, reads_speech=True):
    return protocols.split(sharing(trials), choose_protocol(protocol, reads_speech), *more)


def inner_split(trials, protocol, *more):
    return protocols.inner_split(sharing(trials), PROTOCOLS[protocol], *more)


def rows(starts, seconds, recordings="r", talkers="0"):
    """Trials that were cut from recordings, whose names and labels repeat as needed."""
    return [
        Origin(TrialInfo("s", f"{n:02}"), name, start, start + seconds, int(talker))
        for n, (start, name, talker) in enumerate(zip(starts, cycle(recordings), cycle(talkers)))
    ]


def grid(subjects=3, trials=6, **blank):
    return [
        TrialInfo(
            f"s{s}", str(t), **({"stimulus": f"story{t}", "speakers": f"pair{t % 3}"} | blank)
        )
        for s in range(subjects)
        for t in range(trials)
    ]


def shared(first, second, column):
    def names(infos):
        return {name for info in infos for name in getattr(info, column).split("+")}

    return names(first) & names(second)


@pytest.mark.slow
@pytest.mark.parametrize("protocol", PROTOCOLS)
@settings(max_examples=40)
@given(study=studies, folds=st.none() | st.integers(2, 4), seed=st.integers(0, 9))
def test_nothing_promised_apart_is_shared(protocol, study, folds, seed):
    infos = [
        TrialInfo(f"s{s}", str(t), *pair)
        for s, own in enumerate(study)
        for t, pair in enumerate(own)
    ]
    try:
        found = split(infos, protocol, folds, seed)
    except InputError:
        reject()
    assert sorted(i for fold in found for i in fold.test) == list(range(len(infos)))
    for fold in found:
        train, test = ([infos[i] for i in side] for side in (fold.train, fold.test))
        sides = [(train, test)]
        for inner in inner_split(train, protocol, seed):
            sides.append(([train[i] for i in inner.train], [train[i] for i in inner.test]))
        for first, second in sides:
            assert first and second and not set(first) & set(second)
            assert not any(shared(first, second, column) for column in SEPARATED[protocol])
        if "subject" not in SEPARATED[protocol]:
            assert len({info.subject for info in train + test}) == 1


@pytest.mark.parametrize("protocol", ["loso", "losao", "losso"])
def test_the_second_papers_structure_has_39_folds_of_one_size(protocol):
    folds = split(grid(13, 60), protocol, 3)
    assert len(folds) == 39
    assert {(len(fold.train), len(fold.test)) for fold in folds} == {(12 * 40, 20)}


def test_validation_is_about_a_fifth():
    assert {len(fold.test) for fold in inner_split(grid(1, 20), "loto")} == {4}


@pytest.mark.parametrize(
    ("infos", "protocol", "column"),
    [
        (grid(stimulus=""), "loao", "stimulus"),
        (grid(speakers="same"), "losso", "speakers"),
        (grid(subjects=1), "loso", "subject"),
        (grid(trials=1), "loto", "trial"),
    ],
)
def test_an_impossible_split_names_the_column(infos, protocol, column):
    with pytest.raises(InputError, match=f"column '{column}'"):
        split(infos, protocol)


@pytest.mark.parametrize("folds", [None, 2, 4])
def test_the_default_is_loto_or_loao_where_those_keep_all_apart(folds):
    for infos, named in [(grid(), "loto"), (grid(stimulus="same"), "loto")]:
        assert split(infos, "auto", folds) == split(infos, named, folds)
    infos = [TrialInfo("s", str(n), f"story{n % 3}") for n in range(9)]
    assert split(infos, "auto", folds) == split(infos, "loao", folds)


@given(study=studies, folds=st.none() | st.integers(2, 4), seed=st.integers(0, 9))
def test_the_default_shares_a_stimulus_only_where_every_trial_has_it(study, folds, seed):
    infos = [TrialInfo("s", str(t), *pair) for t, pair in enumerate(study[0])]
    for fold in [*split(infos, "auto", folds, seed), *inner_split(infos, "auto", seed)]:
        for tested in (infos[i] for i in fold.test):
            unavoidable = all(shared([other], [tested], "stimulus") for other in infos)
            assert unavoidable or not shared([infos[i] for i in fold.train], [tested], "stimulus")


@pytest.mark.parametrize("protocol", ["auto", "loto"])
@pytest.mark.parametrize("folds", [None, 2, 5])
def test_overlapping_rows_never_train_each_other_and_leave_much_to_train_on(protocol, folds):
    trials = rows([10 * (7 * n % 20) for n in range(20)], 30)
    outer, inner = split(trials, protocol, folds), inner_split(trials, protocol)
    for fold in outer + inner:
        assert all(
            abs(trials[a].start - trials[b].start) >= 30 for a in fold.train for b in fold.test
        )
        assert len(fold.train) >= 8
    starts = sorted(trials[i].start for fold in inner for i in fold.test)
    assert sum(len(fold.test) for fold in outer) == 20 and len(starts) > 3
    assert all(after - before >= 30 for before, after in pairwise(starts))


def test_rows_that_only_touch_are_apart_and_rows_that_all_overlap_are_refused():
    assert [fold.train for fold in split(rows([0, 10], 10.004), "auto")] == [(1,), (0,)]
    with pytest.raises(InputError, match="has EEG samples of the test trials"):
        split(rows([0, 5, 8], 10), "loto")


def test_a_model_of_the_eeg_alone_is_tested_on_other_recordings_or_else_other_stretches():
    def tests(trials, **options):
        return [fold.test for fold in split(trials, "auto", **options)]

    files = rows(range(0, 60, 10), 10, "ab", "001")
    assert tests(files, reads_speech=False) == [(0, 2, 4), (1, 3, 5)] and len(tests(files)) == 6
    one_file = rows(range(0, 60, 10), 10, "a", "001110")
    assert tests(one_file, reads_speech=False) == [(0, 1), (2, 3, 4), (5,)]
