from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

import aadkit
from aadkit import Decisions, Trial
from aadkit.audio.gain import GainControl, GainSettings
from aadkit.audio.offline import benefit, render_trial
from aadkit.audio.renderer import Renderer
from aadkit.workflows import steer as steering


def decided(first, valid=None, hop=1.0):
    first = np.array(first, float)
    valid = np.ones(len(first), bool) if valid is None else np.array(valid, bool)
    return Decisions(1 + hop * np.arange(len(first)), np.c_[first, 1 - first], valid)


def gains_at(times, first, valid=None, hop=1.0, **settings):
    renderer = Renderer(8000, 2)
    renderer.start_control(GainSettings(**settings), hop)
    renderer.set_targets(decided(first, valid, hop))
    return renderer.gains_at(times)


def test_gains_follow_confidence_and_are_neutral_when_unsure_or_without_evidence():
    found = gains_at(np.arange(7), [0.99, 0.75, 0.55, 0.99, 0.99], valid=[1, 1, 1, 1, 0])
    np.testing.assert_allclose(found[:, 0], [0, 0, 9, 4.5, 0, 9, 0], atol=1e-9)
    assert not found[:, 1].any()


@given(st.lists(st.floats(0, 1), min_size=1, max_size=30), st.sampled_from([0.2, 1.0, 3.0]))
def test_gains_are_bounded_and_smooth(first, hop):
    gains = gains_at(np.arange(0, 100, 0.01), first, hop=hop, boost=12, ramp=2)[:, 0]
    assert gains.min() >= 0 and gains.max() <= 12 + 1e-9
    assert np.abs(np.diff(gains)).max() <= 12 / 2 * 0.01 + 1e-9


def test_the_gain_control_ignores_the_chunking():
    chances, valid = np.random.default_rng(0).dirichlet([0.3] * 3, 20), np.ones(20, bool)
    whole, stepped = (GainControl(GainSettings(), 3, 0.2) for _ in range(2))
    decisions = Decisions(0.2 * np.arange(20), chances, valid)
    parts = [stepped.step(decisions[n : n + 1]) for n in range(20)]
    np.testing.assert_allclose(np.concatenate(parts), whole.step(decisions))


def test_the_sound_gains_what_is_reported_and_never_clips():
    tones = [0.9 * np.sin(2 * np.pi * hz * np.arange(80000) / 8000) for hz in (200, 300)]
    trial = Trial(np.zeros((640, 2)), 64, tones, 8000, [(2, 0), (8, 1)])
    plain, steered, times, gains = render_trial(trial, decided([1] * 10), 1.0, GainSettings())
    spectrum = np.abs(np.fft.rfft(steered[-8000:]))
    assert 20 * np.log10(spectrum[200] / spectrum[300]) == pytest.approx(9, abs=1e-3)
    assert np.abs(steered).max() < 1 and np.allclose(steered[:8000], plain[:8000])
    expected = {"labelled_seconds": 8, "attended_gain_db": 9 * (6 - 2) / 8, "wrong_seconds": 2}
    assert benefit(trial, (), times, gains) == pytest.approx(expected | {"benefit_db": 4.5})


@pytest.mark.slow
def test_steer_writes_pairs_and_keeps_names_inside_its_folder(cli, manifest, tmp_path):
    aadkit.Decoder().fit(aadkit.load(manifest)[2:6]).save(tmp_path / "m.aad")
    table = pd.read_csv(manifest, dtype=str)[:2].assign(subject="../../x", trial=["a/b", "a:b"])
    table.to_csv(named := manifest.with_name("odd_names.csv"), index=False)
    assert "dB" in cli("steer", tmp_path / "m.aad", named, "--out", tmp_path / "out")
    assert [soundfile.info(p).duration for p in tmp_path.glob("out/*.wav")] == [20] * 4
    assert (pd.read_csv(tmp_path / "out/steering.csv")["attended_gain_db"] > 3).all()
    for _ in range(2):
        cli("steer", tmp_path / "m.aad", manifest, "--subject", "S02", "--out", tmp_path / "out")
    subjects = pd.read_csv(tmp_path / "out/steering.csv")["subject"]
    assert list(subjects) == ["../../x"] * 2 + ["S02"] * 6


def test_listeners_who_are_steered_at_once_or_again_each_keep_one_row(cli, manifest, tmp_path):
    aadkit.Decoder("ridge").fit(aadkit.load(manifest)[2:6]).save(tmp_path / "m.aad")
    table = pd.read_csv(manifest, dtype=str)[:2].assign(subject=["张伟", "李娜"], trial="1")
    table.to_csv(named := manifest.with_name("other_scripts.csv"), index=False)
    decoder, study = aadkit.Decoder.load(tmp_path / "m.aad"), aadkit.load(named)

    def steer(trials):
        with steering.claim_steering(tmp_path / "out") as output:
            return steering.steer_into(decoder, trials, output, GainSettings())

    with ThreadPoolExecutor(2) as pool:
        alone = pd.concat(pool.map(steer, [study[:1], study[1:]]))
    assert len(list(tmp_path.glob("out/001_*.wav"))) == 4
    assert len(pd.read_csv(tmp_path / "out/steering.csv")) == 2
    steer(study)
    rows = pd.read_csv(tmp_path / "out/steering.csv")
    assert list(rows["subject"]) == ["张伟", "李娜"]
    assert list(rows["benefit_db"]) == pytest.approx(list(alone["benefit_db"]))
    assert {p.name for p in tmp_path.glob("out/*.wav")} == {*rows["mixture"], *rows["steered"]}


@pytest.mark.slow
def test_a_file_that_another_listeners_row_names_is_kept(cli, manifest, tmp_path):
    aadkit.Decoder("ridge").fit(aadkit.load(manifest)[2:6]).save(tmp_path / "m.aad")
    steer = ["steer", tmp_path / "m.aad", manifest, "--subject", "S02", "--out", tmp_path]
    cli(*steer)
    (tmp_path / ".aadkit.json").unlink()  # 0.2.0 kept no list, and gave "S02." these files too
    pd.read_csv(table := tmp_path / "steering.csv").assign(subject="S02.").to_csv(table)
    assert "is the sound of listener S02." in cli(*steer, status=1)
