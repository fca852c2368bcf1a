"""Timing and faults on a pretend clock; then the commands over real LSL, on loopback only."""

import os
import re
import signal
import socket
import subprocess
import sys
import time
import uuid
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from amplifiers import Muse
from forking import Forked, command_without_torch
from loopback import wait_for
from planted import planted_trial, planted_trials
from rich.console import Console
from stamping import PATTERNS, decoded_live

import aadkit
from aadkit.core.errors import InputError
from aadkit.live.display import picture, status
from aadkit.live.identity import Wanted
from aadkit.live.session import LiveSettings, Session
from aadkit.live.sources import StreamDescription
from aadkit.simulation import faults

P, GAINS = ["p_1", "p_2"], ["gain_1", "gain_2"]
EEG = StreamDescription("eeg", 64, 8, tuple("12345678"))
SPEECH = StreamDescription("speech", 64, 2)


@pytest.fixture(scope="module")
def decoder():
    return aadkit.Decoder().fit(planted_trials(6))


def play(decoder, trial, lose=lambda source, t: False, shift=lambda t: 0, **settings):
    """A quarter of a second at a time, without what ``lose`` picks."""
    told, rows = [], []
    session = Session(decoder, [EEG, SPEECH], LiveSettings(**settings), told.append, 0.0)
    for first in range(0, len(trial.eeg), 16):
        t, pulled = first / 64, []
        for source, samples in enumerate([trial.eeg, np.hstack(trial.streams)]):
            index = np.arange(first, first + (0 if lose(source, t) else 16))
            pulled.append((samples[index], index / 64 + shift(t)))
        rows.append(session.step(pulled, t + 0.25))
    table = pd.concat([update.to_frame() for update in rows if len(update.decisions)]).set_index(
        "time"
    )
    return table, " ".join(told), session


@pytest.mark.slow
def test_dropped_samples_decode_as_a_gap_in_the_file_does(decoder):
    trial = planted_trial(10)
    table, told, session = play(decoder, trial, lambda source, t: source == 0 and 8 <= t < 8.75)
    eeg = trial.eeg.copy()
    eeg[512:560] = np.nan
    offline = decoder.decode(replace(trial, eeg=eeg))
    np.testing.assert_allclose(table[P], offline.probabilities, atol=1e-5)
    assert list(table["valid"]) == list(offline.valid)
    assert "No evidence at 9 s" in told and "Decoding resumed" in told
    console = Console(record=True, width=80)
    console.print(picture(session))
    screen = console.export_text()
    assert "Talker 2" in screen and "?" in screen and "lost samples: eeg 48, speech 0" in screen


@pytest.mark.parametrize("pattern", ["stalls", "even bursts", "random bursts"])
def test_real_eeg_decodes_as_well_with_late_stamps_as_with_exact_ones(real, pattern):
    trials = aadkit.load(real / "dtu/trials.csv", subjects="S03")
    decoder, right = aadkit.Decoder().fit(trials[:5]), {"exact": [], pattern: []}
    for trial, name in product(trials[5:], right):
        decided = decoded_live(decoder, trial, PATTERNS[name], np.random.default_rng(0))
        right[name] += list(decided.decoded == trial.attention.dominant(decided.time, 1))
    assert np.mean(right[pattern]) > np.mean(right["exact"]) - 0.03 > 0.8


@pytest.mark.slow
@pytest.mark.parametrize("silent", [{0}, {1}, {0, 1}])
@pytest.mark.parametrize("jump", [0, -500, 1e9])
def test_gains_go_neutral_while_a_source_is_silent_and_decoding_resumes(decoder, silent, jump):
    table, told, _ = play(
        decoder,
        planted_trial(11, seconds=40, switch=False),
        lambda source, t: source in silent and 10 <= t < 25,
        lambda t: jump * (t >= 25),
    )
    assert list(table.index) == list(range(1, 41))
    assert not table.loc[11:25, ["valid", *GAINS]].to_numpy().any()
    assert table.loc[30:, "valid"].all()
    assert table.loc[[10, 40], GAINS].to_numpy().tolist() == [[0, 9], [0, 9]]
    assert "No samples from" in told and "All streams are delivering" in told


@pytest.mark.slow
@pytest.mark.parametrize("value", [187500.0, np.nan])
def test_a_faulty_electrode_is_named_once_and_decoding_goes_on(decoder, value):
    trial = planted_trial(12, seconds=30, switch=False)
    trial.eeg[320:640, 2] = value
    table, told, _ = play(decoder, trial)
    assert table["valid"].all() and (table.loc[3:, "decoded"] == 1).all()
    assert told == "Flat or noisy, and rebuilt from the other electrodes: 3. Working again: 3."
    table, told, _ = play(decoder, trial, bad_channels=["3"])
    assert table["valid"].all() and not told


def test_a_delay_and_a_listener_who_drifts_off_are_told(decoder):
    trial = faults.unrelated(faults.late(planted_trial(12, seconds=30), 0.1), 15)
    table, told, session = play(decoder, trial)
    assert re.search(r"late by ([89]|1[01])\d ± \d+ ms.* follows nobody", told)
    assert not table.loc[25:, GAINS].to_numpy().any() and "follows nobody" in status(session)


@pytest.mark.parametrize(
    ("sources", "message"),
    [
        ([replace(EEG, labels=tuple("123vwxyz")), SPEECH], "lacks 5 of"),
        ([replace(EEG, labels=(), width=9), SPEECH], "no labels"),
        ([replace(EEG, labels=tuple("12345677")), SPEECH], "several channels 7"),
        ([replace(EEG, rate=0), SPEECH], "its rate is 0"),
        ([replace(EEG, kind="Audio"), SPEECH], "its type is Audio"),
        ([EEG, replace(SPEECH, rate=16000)], "fitted on arrays"),
        ([EEG, replace(SPEECH, width=1)], "one talker"),
        ([EEG, SPEECH, replace(SPEECH, rate=128)], "one rate"),
    ],
)
def test_streams_that_do_not_suit_the_model_are_refused(decoder, sources, message):
    with pytest.raises(InputError, match=message):
        Session(decoder, sources, LiveSettings(), print, 0.0)


@pytest.fixture(scope="module")
def model(manifest, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "listener.aad"
    aadkit.Decoder().fit(aadkit.load(manifest)[2:6]).save(path)
    return path


@pytest.fixture
def start(pylsl, tmp_path):
    """Starts a command on this test's own streams, in a process that fails if it used torch.
    A ``fresh`` one has an interpreter of its own, which shuts down as a user's does."""
    tag, running = uuid.uuid4().hex, []
    code = (
        "import sys\nfrom aadkit.cli import main\ntry: main()\n"
        "finally: assert 'torch' not in sys.modules"
    )

    def launch(*arguments, talkers=("all",), fresh=False):
        names = [f"--eeg=eeg-{tag}", *(f"--talker={name}-{tag}" for name in talkers)]
        words, said = [*map(str, arguments), *names], tmp_path / f"{len(running)}.txt"
        with said.open("w") as file:
            process = (
                subprocess.Popen([sys.executable, "-c", code, *words], stdout=file, stderr=file)
                if fresh
                else Forked(command_without_torch, words, log=said)
            )
        process.printed = said.read_text
        running.append(process)
        return process

    launch.tag = tag
    yield launch
    for process in running:
        process.kill()
        process.wait()


def ended(process):
    assert process.wait(120) == 0, process.printed()
    return process.printed()


def until(condition, process):
    end = time.monotonic() + 120
    while not condition():
        assert process.poll() is None, process.printed()
        assert time.monotonic() < end
        time.sleep(0.05)


def flags_in(log):
    """The valid column so far, as text."""
    rows = log.read_text().split("\n")[1:-1] if log.exists() else []
    return "".join(row.split(",")[6] for row in rows)


def test_live_finds_and_publishes_the_offline_decisions(pylsl, start, manifest, model, tmp_path):
    trial, log, name = aadkit.load(manifest)[1], tmp_path / "log.csv", f"out-{start.tag}"
    options = ["--out", log, "--name", name, "--wait", 120, "--patience", 600]
    live = start("live", model, *options)
    replay = start("replay", manifest, "--trial", trial.trial, "--speed", 4, fresh=True)
    until(log.exists, live)
    replay.send_signal(signal.SIGSTOP)  # so that it cannot end before the reader has connected
    inlet = pylsl.StreamInlet(pylsl.resolve_byprop("name", name, timeout=120)[0])
    inlet.open_stream(60)
    assert inlet.info(60).get_channel_labels() == [*P, *GAINS, "valid"]
    replay.send_signal(signal.SIGCONT)
    stamps, published = [], []
    until(lambda: len(flags_in(log)) == 20, live)
    last = pd.read_csv(log)["timestamp"].iloc[-1]
    while not stamps or stamps[-1] < last - 0.5:
        sample, stamp = inlet.pull_sample(60)
        published.append(sample)
        stamps.append(stamp)
    live.send_signal(signal.SIGTERM)
    assert "Published 20 decisions" in ended(live)
    assert "Played 20 of 20 s" in ended(replay)
    table, offline = pd.read_csv(log), aadkit.Decoder.load(model).decode(trial)
    assert list(table) == [*offline.to_frame(), *GAINS, "timestamp"]
    np.testing.assert_array_equal(table["time"], offline.time)
    np.testing.assert_allclose(table[P], offline.probabilities, atol=1e-5)
    heard = table.tail(len(published))  # a reader gets what is published after it connects
    np.testing.assert_allclose(published, heard[[*P, *GAINS, "valid"]], atol=1e-5)
    np.testing.assert_allclose(stamps, heard["timestamp"], rtol=0, atol=1e-5)


@pytest.mark.slow
def test_a_killed_source_is_picked_up_again_and_ctrl_c_ends_well(start, manifest, model, tmp_path):
    log, each = tmp_path / "log.csv", {"talkers": ("left", "right")}
    live = start(
        "live", model, "--out", log, "--wait", 120, "--name", start.tag, **each, fresh=True
    )
    first = start("replay", manifest, "--speed", 3, **each)
    until(lambda: "1" in flags_in(log), live)
    first.kill()
    until(lambda: flags_in(log).endswith("00"), live)
    silent = len(flags_in(log))
    start("replay", manifest, "--speed", 3, **each)
    until(lambda: "1" in flags_in(log)[silent:], live)
    live.send_signal(signal.SIGINT)
    printed, table = ended(live), pd.read_csv(log)
    assert "No samples from" in printed and "Decoding resumed" in printed
    assert printed.count("Following the restart of") == 3 and "Ignoring" not in printed
    assert f"Published {len(table)} decisions" in printed
    assert list(table["time"]) == list(range(1, len(table) + 1))
    assert table.notna().all(axis=None)
    assert not table.loc[silent - 1, GAINS].any()


def test_dropped_samples_and_a_fast_audio_clock_over_lsl(pylsl, start, decoder, tmp_path):
    from aadkit.live import lsl

    trial, log = planted_trial(13, seconds=50), tmp_path / "log.csv"
    decoder.save(tmp_path / "model.aad")
    eeg = lsl.Outlet(replace(EEG, name=f"eeg-{start.tag}"), double=True)
    speech = lsl.Outlet(StreamDescription(f"all-{start.tag}", 1000, 2), double=True)
    options = ["--out", log, "--name", start.tag, "--patience", 600, "--duration", 49]
    live = start("live", tmp_path / "model.aad", "--wait", 120, *options)
    until(lambda: eeg.is_read and speech.is_read, live)

    def sampled(times):
        return [np.interp(times, np.arange(3200) / 64, stream[:, 0]) for stream in trial.streams]

    kept, fast = np.r_[:640, 672:3200], np.arange(50_000) / (1000 * 1.0001)
    now = lsl.clock()
    for index, times in zip(np.array_split(kept, 50), np.array_split(fast, 50), strict=True):
        eeg.push(trial.eeg[index], now + index / 64)
        speech.push(np.column_stack(sampled(times)), now + times)
    assert f"eeg-{start.tag} 32" in ended(live)
    trial.eeg[640:672] = np.nan
    steady = replace(trial, streams=sampled(np.arange(50_000) / 1000), stream_rate=1000)
    table, offline = pd.read_csv(log), decoder.decode(steady)
    assert list(table["valid"]) == list(offline.valid[:49])
    assert (table["decoded"] == offline.decoded[:49] + 1).mean() > 0.95


def test_of_two_amplifiers_only_the_chosen_one_is_ever_read(pylsl, monkeypatch):
    from aadkit.live import inlets as reading
    from aadkit.live import lsl

    name, told, outlets, seen = uuid.uuid4().hex, [], {}, set()

    def switch_on(source):
        outlets[source] = lsl.Outlet(StreamDescription(name, 10, 1), source_id=source)

    def once_one_is_seen(inlets, available=reading.Inlets.available):
        streams = available(inlets)
        seen.update(stream.source_id for stream in streams if stream.name == name)
        if seen and "ben" not in outlets:
            switch_on("ben")
        return streams

    def read_until(condition):
        values, end = [], time.monotonic() + 120
        while not condition(values):
            assert time.monotonic() < end, told
            outlets["anna"].push(np.zeros((1, 1)), np.array([lsl.clock()]))
            values += inlets.pull()[0][0][:, 0].tolist()
            time.sleep(0.02)
        return values

    switch_on("anna")
    with monkeypatch.context() as patch, pytest.raises(InputError, match="Several") as refusal:
        patch.setattr(reading.Inlets, "available", once_one_is_seen)
        patch.setattr(reading, "_SETTLE_SECONDS", 60)
        reading.Inlets([Wanted(name)], 60, told.append, lambda: len(seen) == 2)
    for source in outlets:
        assert f"source_id {source}, on {socket.gethostname()}" in str(refusal.value)

    inlets = reading.Inlets([Wanted(name, "ben")], 60, told.append, lambda: False)
    inlets.open()
    outlets["ben"].push(np.ones((50, 1)), lsl.clock() + np.arange(50) / 10)
    time.sleep(0.5)
    values = read_until(len)
    del outlets["ben"]  # what has arrived is still decoded
    values += read_until(lambda _: "Ignoring" in " ".join(told))
    switch_on("ben")
    values += read_until(lambda _: "Following the restart" in told[-1])
    outlets["ben"].push(np.full((1, 1), 2), np.array([lsl.clock()]))
    assert values + read_until(lambda new: 2 in new) == [1] * 50 + [2]
    assert not outlets["anna"].is_read


def test_a_liblsl_that_cannot_load_is_explained(pylsl, tmp_path):
    (broken := tmp_path / "liblsl.so").write_text("not a library")
    run = subprocess.run(
        [sys.executable, "-m", "aadkit", "replay", tmp_path],
        env=os.environ | {"PYLSL_LIB": str(broken)},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 1 and "Traceback" not in run.stderr
    assert str(broken) in run.stderr and "set PYLSL_LIB" in run.stderr


def test_mistakes_end_in_a_message(pylsl, cli, manifest, model, tmp_path):
    from aadkit.live import lsl

    name = uuid.uuid4().hex
    outlet = lsl.Outlet(replace(EEG, name=name))
    sources = ["--eeg", name, "--eeg-source-id", "a", "--talker", "x", "--talker-source-id", "b"]
    printed = cli("live", model, *sources, "--wait", 1, status=1)
    assert f"no LSL stream named {name} with source_id a or x with source_id b" in printed
    assert "Saw:" in printed and not outlet.is_read
    assert "given 2 times" in cli("live", model, *sources, *sources[-2:], status=1)
    log = tmp_path / "log.csv"
    log.write_text("yesterday")
    assert "never overwritten" in cli("live", model, "--out", log, status=1)
    assert log.read_text() == "yesterday"
    assert "no trial 'x'" in cli("replay", manifest, "--trial", "x", status=1)
    assert "speed" in cli("replay", manifest, "--speed", 0, status=1)


def test_it_stops_after_a_silence(decoder):
    _, _, session = play(decoder, planted_trial(14), lambda _, t: t >= 15, stop_after_silence=8)
    assert not session.is_over(22.9) and session.is_over(23)


def test_columns_without_labels_can_be_named(decoder):
    wide, trial = replace(EEG, labels=(), width=17), planted_trial(15)
    with pytest.raises(InputError, match='--channels "1,2,3,4,5,6,7,8"'):
        Session(decoder, [wide, SPEECH], LiveSettings(), print, 0.0)
    session = Session(decoder, [wide, SPEECH], LiveSettings(channels=["", *"12345678"]), print, 0.0)
    stamps = np.arange(len(trial.eeg)) / 64
    pulled = [np.pad(trial.eeg, ((0, 0), (1, 8))), np.hstack(trial.streams)]
    decided = session.step([(samples, stamps) for samples in pulled], 0.0).decisions
    np.testing.assert_allclose(
        decided.probabilities, decoder.decode(trial).probabilities, atol=1e-5
    )


def test_declared_types_and_units_are_read_and_voltages_become_microvolts(pylsl):
    from aadkit.live import inlets as reading
    from aadkit.live import lsl

    labels = ("Cz", "Pz", "Oz", "A7", "A8", "Interpolate", "STESync", "AIB12")
    units, types = ("volts", "mV", "", "g", "", "", "", ""), ("EEG",) * 4 + ("Analog", "", "", "")
    sent = StreamDescription(uuid.uuid4().hex, 64, 8, labels, ("Oz",), units, types, "EEG")
    outlet, inlets = lsl.Outlet(sent), reading.Inlets([Wanted(sent.name)], 20, print, bool)
    assert inlets.descriptions == [sent] and list(sent.not_eeg(labels)) == [*labels[4:], "A7"]
    inlets.open()
    outlet.push(np.ones((1, 8)), np.array([lsl.clock()]))
    assert wait_for(lambda: inlets.pull()[0][0].tolist()) == [[1e6, 1e3, 1, 1, 1, 1, 1, 1]]


def test_the_eeg_is_read_though_its_namesakes_of_other_types_answer_first(pylsl, monkeypatch):
    from aadkit.live import inlets as reading

    answers = []

    def others_first(inlets, available=reading.Inlets.available):
        own = [stream for stream in available(inlets) if stream.name == muse.name]
        if len(own) < 4:
            return []
        answers.append(own if answers else [stream for stream in own if stream.kind != "EEG"])
        return answers[-1]

    monkeypatch.setattr(reading.Inlets, "available", others_first)
    monkeypatch.setattr(reading, "_SETTLE_SECONDS", 60)
    with Muse(pylsl) as muse:
        inlets = reading.Inlets([Wanted(muse.name)], 60, print, lambda: len(answers) > 1)
    assert len(answers[0]) == 3 and inlets.descriptions[0].kind == "EEG"


def test_unix_time_is_converted_on_this_machine_and_refused_from_another(pylsl, monkeypatch):
    from aadkit.live import inlets as reading
    from aadkit.live import lsl

    def newest():
        return wait_for(lambda: inlets.pull()[0][1].tolist())[-1]

    with Muse(pylsl) as muse:
        inlets = reading.Inlets([Wanted(muse.name)], 20, print, bool)
        inlets.open()
        assert inlets.descriptions[0].kind == "EEG" and abs(newest() - lsl.clock()) < 2
        monkeypatch.setattr(socket, "gethostname", lambda: "another")
        inlets = reading.Inlets([Wanted(muse.name)], 20, print, bool)
        inlets.open()
        with pytest.raises(InputError, match=r"Unix time .* --lsltime"):
            newest()
