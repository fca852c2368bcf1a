"""Which stream is read, on a pretend network and clock."""

from dataclasses import replace

import pytest

from aadkit.core.errors import InputError
from aadkit.live.identity import SourceTracker, StreamInfo, Wanted, pick

ANNA, BEN = StreamInfo("eeg", "amp-1", "booth-1", "a"), StreamInfo("eeg", "amp-2", "booth-2", "b")
AGAIN = replace(ANNA, uid="c")


def watching(offer=ANNA):
    told = []
    return SourceTracker(offer, "--eeg-source-id", told.append, 0), told


def test_a_name_that_two_streams_have_needs_a_source_id():
    with pytest.raises(InputError, match=r"(?s)amp-1, on booth-1.*amp-2, on booth-2.*--eeg-source"):
        pick(Wanted("eeg", option="--eeg-source-id"), [BEN, ANNA])
    with pytest.raises(InputError, match="Stop or rename"):
        pick(Wanted("eeg", "amp-1"), [ANNA, AGAIN, BEN])
    assert pick(Wanted("eeg", "amp-2"), [ANNA, BEN]) == BEN
    assert pick(Wanted("eeg", "amp-2"), [ANNA]) is None
    assert pick(Wanted("eeg"), [ANNA, replace(BEN, name="sound")]) == ANNA


def test_another_source_is_named_once_and_never_taken():
    watch, told = watching()
    assert watch.successor([ANNA, BEN], 100) is None  # a pause
    watch.lose(101)
    assert watch.successor([BEN], 200) is None
    assert told[0] == "Reading eeg (source_id amp-1, on booth-1)."
    assert len(told) == 2 and "Ignoring another stream named eeg (source_id amp-2" in told[1]


def test_a_restart_is_followed_only_once_the_first_run_is_gone():
    watch, told = watching()
    assert watch.successor([ANNA, AGAIN], 1) is None
    watch.lose(2)
    assert watch.successor([ANNA, AGAIN, BEN], 2) == AGAIN
    watch.follow(AGAIN, 3)
    assert told[-1] == "Following the restart of eeg (source_id amp-1, on booth-1)."
    for now in (4, 5, 6):  # the network still lists the first run
        watch.hear(now)
        assert watch.successor([ANNA, AGAIN], now) is None
    assert sum("Ignoring" in line for line in told) == 1


def test_a_twin_that_ran_beside_the_source_is_not_its_restart():
    watch, told = watching()
    for now in (1, 2):
        watch.hear(now)
        watch.successor([ANNA, AGAIN], now)
    assert watch.successor([AGAIN], 60) is None and "Ignoring" in told[-1]


def test_without_a_source_id_only_the_same_host_is_followed():
    first, elsewhere, again = (replace(offer, source_id="") for offer in (ANNA, BEN, AGAIN))
    watch, _ = watching(first)
    assert watch.successor([elsewhere], 10) is None
    assert watch.successor([elsewhere, again], 11) == again


def test_a_broken_connection_to_a_source_that_still_runs_is_made_again():
    watch, told = watching()
    watch.lose(10)
    assert watch.successor([ANNA], 11) is None
    assert watch.successor([ANNA], 16) == ANNA
    watch.follow(ANNA, 17)
    assert told[-1].startswith("Reconnected to eeg")


def test_streams_of_one_name_and_source_are_told_apart_by_type():
    eeg, pulse = replace(ANNA, kind="EEG"), replace(AGAIN, kind="PPG")
    assert pick(Wanted("eeg"), [pulse, eeg]) == eeg
    watch, told = watching(eeg)
    assert watch.successor([pulse], 10) is None and not watch.newcomers and len(told) == 1


def test_only_a_source_that_began_after_the_silence_is_offered_as_its_restart():
    watch, _ = watching()
    for now in (1, 2):
        watch.hear(now)
        watch.successor([ANNA, BEN], now)
    renamed = replace(AGAIN, source_id="amp-3")
    assert watch.successor([BEN, renamed], 10) is None and watch.newcomers == [renamed]
    watch.follow(renamed, 11)
    assert watch.successor([BEN, renamed], 11) is None and not watch.newcomers
