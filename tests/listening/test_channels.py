"""Which channels of a stream are taken for electrodes."""

from dataclasses import replace

import pytest

from aadkit.core.errors import InputError
from aadkit.listening.channels import channels_of, chosen
from aadkit.listening.notes import Notes
from aadkit.live.sources import StreamDescription

BARE = StreamDescription("amp", 250, 4, kind="Data")
TYPED = replace(BARE, labels=("Cz", "Pz", "33", "Oz"), types=("EEG", "EEG", "AUX", "EEG"))


def test_without_labels_only_the_type_eeg_is_taken_at_its_word():
    assert not channels_of(BARE, Notes(), ()).electrodes
    assert channels_of(replace(BARE, kind="eeg"), Notes(), ()) == (
        tuple("1234"),
        tuple("1234"),
        True,
    )
    assert channels_of(BARE, Notes(), tuple("abcd")).electrodes == tuple("abcd")
    assert channels_of(TYPED, Notes(), ()).electrodes == ("Cz", "Pz", "Oz")


def test_a_choice_holds_for_the_same_stream_alone():
    names, electrodes, _ = chosen(BARE, ["", " Cz ", "3"])
    assert names == ("Not used 1", "Cz", "3", "Not used 4") and electrodes == ("Cz", "3")
    last = Notes(eeg="amp", channels=names, electrodes=electrodes)
    assert channels_of(BARE, last, ()).electrodes == electrodes
    for other in (replace(BARE, name="another"), replace(BARE, width=5)):
        assert not channels_of(other, last, ()).electrodes
    assert chosen(TYPED, ["Cz", "", "Pz"]).names == ("Cz", "Not used 2", "Pz", "Oz")


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["Cz"], "two electrodes or more"),
        (["Cz", "CZ"], "Several channels are named Cz"),
        (["Cz,Pz", "Oz"], "without a comma"),
        (list("abcde"), "4 channels, and 5 are named"),
    ],
)
def test_a_choice_that_cannot_be_recorded_is_refused(names, cause):
    with pytest.raises(InputError, match=cause):
        chosen(BARE, names)
