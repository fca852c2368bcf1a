"""A decoder on EEG that lacks electrodes, or that is from another cap."""

from dataclasses import replace

import mne
import numpy as np
import pytest
from caps import on_cap
from planted import accuracy

import aadkit
from aadkit import Decoder, InputError
from aadkit.frontend.caps import match_channels
from aadkit.io.eeg import montages


def without(trial, names):
    kept = [n for n, name in enumerate(trial.channels) if name not in names]
    return replace(trial, eeg=trial.eeg[:, kept], channels=[trial.channels[n] for n in kept])


@pytest.fixture(scope="module")
def decoder():
    return Decoder("ridge").fit([on_cap("biosemi32", seed) for seed in range(4)])


def test_absent_electrodes_count_as_bad_ones_and_are_named_once(decoder, caplog):
    whole = on_cap("biosemi32", 9)
    half = without(whole, absent := whole.channels[::2])
    found = decoder.decode(half).probabilities
    assert (
        "lacks 16 of the decoder's 32 electrodes (Fp1" in caplog.text and "noisy" not in caplog.text
    )
    np.testing.assert_allclose(found, decoder.decode(replace(whole, bads=absent)).probabilities)
    streamed = decoder.stream(channels=half.channels).push(half.eeg, half.streams)
    np.testing.assert_allclose(streamed.probabilities, found, atol=1e-6)
    with pytest.raises(InputError, match=r"lacks 25 of the model's 32 .* It needs 8"):
        decoder.decode(without(whole, whole.channels[7:]))


def test_names_as_an_edf_file_spells_them_are_the_same_electrodes(decoder, caplog):
    plain = replace(on_cap("biosemi32", 9), bads=["Cz"])
    spelt = [f"EEG {name.upper()}-REF" for name in plain.channels]
    found = decoder.decode(replace(plain, channels=spelt, bads=["EEG CZ-REF"], positions={}))
    np.testing.assert_array_equal(found.probabilities, decoder.decode(plain).probabilities)
    assert "another cap" not in caplog.text


def test_columns_without_names_are_never_guessed():
    trials = [replace(on_cap("biosemi32", seed), channels=()) for seed in range(2)]
    with pytest.raises(InputError, match="nothing says which are the same"):
        Decoder("ridge").fit(trials).decode(
            replace(trials[0], eeg=trials[0].eeg[:, 1:], channels=())
        )


def test_another_cap_is_interpolated_to_the_true_field(decoder):
    names = mne.channels.make_standard_montage("GSN-HydroCel-128").ch_names
    match = match_channels(decoder.inputs, names)
    quiet = {"noise": 0, "seconds": 2}
    ours, theirs = (on_cap(cap, 0, **quiet).eeg for cap in ("biosemi32", "GSN-HydroCel-128"))
    assert np.corrcoef((theirs @ match.matrix).ravel(), ours.ravel())[0, 1] > 0.98


def test_a_decoder_follows_attention_on_a_cap_with_no_name_in_common(decoder, caplog, tmp_path):
    decoder.save(tmp_path / "m.aad")
    stored = Decoder.load(tmp_path / "m.aad")
    own, other = (
        [on_cap(cap, s) for s in (7, 8, 9)] for cap in ("biosemi32", "GSN-HydroCel-64_1.0")
    )
    least = accuracy(stored, own) - 0.08
    assert accuracy(stored, other) > least > 0.7 and "interpolated by position" in caplog.text
    for trial in other:
        trial.eeg[:, 3] = 1e3 * np.random.default_rng(0).standard_normal(len(trial.eeg))
    assert accuracy(stored, other) > least

    places = montages.locate(dict.fromkeys(other[0].channels))
    named = {f"X{name}": tuple(1000 * x for x in place) for name, place in places.items()}
    renamed = replace(other[0], channels=list(named), positions=named)  # in millimetres
    np.testing.assert_allclose(
        stored.evidence(renamed).scores, stored.evidence(other[0]).scores, atol=1e-4
    )
    with pytest.raises(InputError, match="known positions"):
        stored.decode(replace(renamed, positions={}))


@pytest.mark.slow
def test_one_name_on_two_numbered_caps_is_two_places():
    decoder = Decoder("ridge:max_lag=0.15").fit(
        [on_cap("GSN-HydroCel-64_1.0", s) for s in range(3)]
    )
    larger, same = (
        mne.channels.make_standard_montage(f"GSN-HydroCel-{n}") for n in (128, "65_1.0")
    )
    assert match_channels(decoder.inputs, larger.ch_names).matrix is not None
    assert match_channels(decoder.inputs, same.ch_names).matrix is None
    assert match_channels(decoder.inputs, same.ch_names[:30]).matrix is None


@pytest.mark.slow
def test_a_test_set_may_be_from_another_cap(decoder, tmp_path):
    first = [on_cap("biosemi32", seed) for seed in range(4)]
    second = [on_cap("GSN-HydroCel-64_1.0", seed) for seed in (7, 8)]
    results = aadkit.evaluate(first, tmp_path, test=second, model="ridge", controls=False)
    expected = np.concatenate([decoder.decode(trial).probabilities[:, 0] for trial in second])
    np.testing.assert_allclose(results.windows["p_1"], expected, atol=1e-3)
    assert "another cap" in results.warnings[0]
    assert "Spherical Splines" in (tmp_path / "references.bib").read_text("utf-8")
