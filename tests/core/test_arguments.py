"""A wrong type given to a public function is an InputError that says what it takes."""

import contextlib
from dataclasses import replace

import mne
import numpy as np
import pytest
from planted import planted_evidence, planted_trial, planted_trials

import aadkit
from aadkit import Decisions, Decoder, Evidence, InputError, Results, Trial
from aadkit.core.study import Study
from aadkit.workflows import evaluate as workflow

JUNK = [object(), None, 2.5, "text", [object()], {"a": object()}, [[1], [1, 2]], np.ones((2, 2))]
TRIAL = planted_trial(0, seconds=3)
GROUPS = dict.fromkeys(["subject", "trial", "stimulus", "speakers", "condition"], "a")
SIGNALS = {"streams": TRIAL.streams, "stream_rate": 64, "attended": 0, "bads": (), "audio": None}


def calls(manifest):
    """Each public function, with arguments that are right."""
    fitted, evidence = Decoder("ridge").fit([TRIAL]), planted_evidence(0, 5)
    fitted.save("m.aad")
    raw = mne.io.RawArray(TRIAL.eeg.T, mne.create_info(8, 64, "eeg"), verbose="error")
    parts = dict.fromkeys(["model", "tracker", "speech"])
    settings = dict.fromkeys(["objective", "window", "hop", "epochs", "seed", "device", "config"])
    run = dict.fromkeys(["protocol", "folds", "borrow", "scheduler", "frontend", "models"])
    run |= dict.fromkeys(["test", "decoder", "subject", "reader", "split", "repeats", "minutes"])
    run |= dict.fromkeys(["search", "compare", "adjust", "mismatch", "sound"])
    series = {"time": evidence.time, "valid": evidence.valid}
    return {
        "load": (lambda data, **k: aadkit.load(data, **k), {"data": manifest, "subjects": ()}),
        "select": (aadkit.load(manifest).select, {"subjects": "S01"}),
        "index": (aadkit.load(manifest).__getitem__, {"index": 0}),
        "add": (aadkit.load(manifest).__add__, {"other": [TRIAL]}),
        "simulate": (
            lambda **k: aadkit.simulate(**k, trials=1, duration=2, channels=2),
            {"folder": "sim", "subjects": 1},
        ),
        "evaluate": (
            aadkit.evaluate,
            {"trials": [TRIAL], "out": "out", "jobs": 1, **parts, **settings, **run},
        ),
        "windows": (aadkit.windows, {"trials": [TRIAL], "window": 1, "hop": 1, "like": None}),
        "aadkit.decode": (aadkit.decode, {"decoder": fitted, "trials": [TRIAL]}),
        "inspect": (aadkit.inspect, {"trials": [TRIAL], "against": None}),
        "export_onnx": (aadkit.export_onnx, {"decoder": fitted, "path": "m.onnx"}),
        "Trial": (Trial, {"eeg": TRIAL.eeg, "eeg_rate": 64, "channels": (), **SIGNALS, **GROUPS}),
        "from_raw": (Trial.from_raw, {"raw": raw, "start": 0, "picks": None, **SIGNALS}),
        "Decoder": (Decoder, {**parts, **settings, "precision": None}),
        "fit": (Decoder("ridge").fit, {"trials": [TRIAL], "prior": None, "cache": None}),
        "decode": (fitted.decode, {"trial": TRIAL}),
        "adapting": (Decoder().fit([TRIAL]).adapting().decode, {"trial": TRIAL}),
        "evidence": (fitted.evidence, {"trial": TRIAL}),
        "stream": (
            fitted.stream,
            dict.fromkeys(["eeg_rate", "stream_rate", "channels", "bads", "talkers"]),
        ),
        "push": (fitted.stream().push, {"eeg": None, "speech": [None, None]}),
        "save": (fitted.save, {"path": "n.aad"}),
        "Decoder.load": (Decoder.load, {"path": "m.aad", "device": "cpu", **parts}),
        "track": (fitted.parts.tracker.track, {"evidence": evidence}),
        "Evidence": (
            Evidence,
            {**series, "scores": evidence.scores, "attended": evidence.attended, "hop": 1},
        ),
        "Decisions": (Decisions, {**series, "probabilities": evidence.scores}),
        "join": (Decisions.join, {"parts": [fitted.decode(TRIAL)]}),
        "Results.load": (Results.load, {"folder": "out"}),
        "table": (Results(manifest, None, {}).table, {"name": "summary"}),
    }


@pytest.mark.slow
def test_no_wrong_argument_ends_in_another_error(manifest, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(workflow, "_run_in", lambda *arguments: None)
    bare, refused = [], set()
    for name, (function, arguments) in calls(manifest).items():
        with (
            contextlib.suppress(InputError) if name == "Results.load" else contextlib.nullcontext()
        ):
            function(**arguments)
        for argument in arguments:
            for junk in JUNK:
                try:
                    function(**arguments | {argument: junk})
                except InputError:
                    refused.add(name)
                except Exception as error:
                    bare.append(f"{name}({argument}={junk!r}): {error!r}")
    assert not bare, "\n".join(bare)
    assert refused == set(calls(manifest))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: aadkit.load(3), "data is 3. Give a path"),
        (lambda: Decoder(model=3), "Give a name such as 'ridge', an aadkit.Model"),
        (lambda: Decoder().fit("trials.csv"), r"Give Trial objects, such as aadkit.load\(path\)"),
        (lambda: replace(TRIAL, eeg_rate="64"), "eeg_rate is '64'. Give the sampling rate in Hz"),
        (
            lambda: Decoder().fit([TRIAL]).stream(talkers=1),
            "talkers is 1. Give their number, from 2",
        ),
    ],
)
def test_the_message_says_what_it_takes(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_no_subjects_means_all(manifest):
    assert aadkit.load(manifest, subjects=None).subjects == ["S01", "S02"]


def test_text_is_one_name():
    trial = planted_trial(0, channels=12)
    assert replace(trial, bads="12").bads == ("12",)
    decoder = Decoder("ridge").fit([trial])
    found = decoder.stream(bads="12").push(trial.eeg, trial.streams).probabilities
    expected = decoder.decode(replace(trial, bads=["12"])).probabilities
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_adding_studies_keeps_every_trial_apart():
    first = Study.of(planted_trials(2))
    both = first + Study.of(planted_trials(3, gain=0))
    assert [trial.trial for trial in both] == ["0", "1", "0#3", "1#4", "2"]
    assert [entry.info for entry in both.entries] == [trial.info for trial in both]
