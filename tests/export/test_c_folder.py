"""The folder that ``export --format c`` writes, used as a firmware engineer would."""

import re
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import soundfile
from c_runtime import WARNINGS, build, make, run, study, tables_for, usual_decoder, write_raw
from places import ROOT
from planted import planted_trials

import aadkit
from aadkit import Decoder, InputError
from aadkit.audio.gain_rules import Hold
from aadkit.export.c.cost import STATE_BASE_BYTES


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build(usual_decoder(), tmp_path_factory.mktemp("a folder"))


def compiled(folder, text):
    """Build a program of the user's against the folder's library, and return what it prints."""
    (folder / "own.c").write_text(text)
    make(folder, "libaad.a", "CFLAGS=-O0")
    words = ["cc", "-std=c99", "-Wall", "-Werror", "-I.", "-Iinclude", "own.c", "libaad.a", "-lm"]
    subprocess.run(words, cwd=folder, check=True)
    return subprocess.check_output([folder / "a.out"]).decode()


@pytest.mark.slow
def test_from_the_command_to_the_table_of_decode(cli, manifest, tmp_path):
    model, folder, trial = tmp_path / "a.aad", tmp_path / "a-c", aadkit.load(manifest)[-1]
    cli("fit", manifest, "--subject=S01", "--electrodes=4", "--out", model)
    cli("decode", model, manifest, "--subject=S02", "--out", tmp_path / "decoded.csv")
    printed = cli("export", model, "--format", "c")
    assert re.search(r"Flash: \d+ kB.*\nRAM: \d+ kB.*\nOperations: [\d.]+ million", printed)
    assert f"({(folder / 'listener.bin').stat().st_size:,} bytes of tables" in printed
    assert "24 decisions agree" in make(folder, "test", f"CFLAGS=-O2 {WARNINGS}")
    found = run(folder / "aad_decode", *write_raw(trial, tmp_path))
    expected = pd.read_csv(tmp_path / "decoded.csv").query("trial == 6")
    assert list(found) == list(expected)
    np.testing.assert_allclose(found.iloc[:, 2:], expected.iloc[:, 2:], atol=1e-4)


@pytest.mark.slow
def test_for_a_device_that_differs_from_the_lab(cli, tmp_path):
    usual_decoder().save(tmp_path / "a.aad")
    options = ["--eeg-rate=200", "--stream-rate=16000", "--talkers=3", "--bad-channel=iz"]
    options += [
        "--channels=o2, CP4, FC2, AFz, Iz, Pulse, CP1, FC3",
        "--gain-rule=hold",
        "--boost=6",
    ]
    printed = cli("export", tmp_path / "a.aad", "--format=C", "--out", tmp_path / "c", *options)
    assert "lacks 1 of the decoder's 8 electrodes (Fp1)" in printed
    assert "decisions agree" in make(tmp_path / "c", "test")
    assert (tmp_path / "c/vectors/talker_03.f32").stat().st_size == 24 * 16000 * 4
    assert pd.read_csv(tmp_path / "c/vectors/expected.csv").filter(like="gain").max(axis=None) == 6


@pytest.mark.slow
def test_the_vectors_are_simulated_and_can_fail(program):
    folder = program.parent
    eeg = np.fromfile(folder / "vectors/eeg.f32", "<f4")
    assert np.isin(eeg, np.concatenate([t.eeg for t in study()])).mean() < 0.01
    expected = pd.read_csv(path := folder / "vectors/expected.csv")
    assert expected["p_1"].max() > 0.9 > 0.1 > expected["p_1"].min() and not expected["valid"].all()
    for wrong, cause in [
        (expected.eval("p_2 = p_2 + 0.002"), "p_2 is"),
        (expected.eval("decoded = 3 - decoded"), "decoded is"),
        (expected[:-1], "shape"),
    ]:
        wrong.to_csv(path, index=False)
        with pytest.raises(AssertionError, match=f"FAILED.*{cause}"):
            make(folder, "test")


@pytest.mark.slow
def test_the_example_of_its_readme_runs(program):
    blocks = re.findall(r"```c\n(.*?)```", (program.parent / "README.md").read_text(), re.DOTALL)
    device = """
        #include <stdio.h>
        static int ramps, restarts;
        void ramp_gains_to(const float *gains) { ramps += gains[0] == 0; }
        void request_restart(void) { restarts++; }
    """
    main = """
        int main(void) {
            static const float eeg[5 * AAD_LISTENER_CHANNELS], sound[160 * AAD_LISTENER_TALKERS];
            printf("%d ", decoder_start() && decoder_switch(aad_listener, AAD_LISTENER_BYTES) &&
                              !decoder_switch(aad_listener, AAD_LISTENER_BYTES - 4));
            for (int n = 0; n < 150; n++)
                on_eeg(eeg, 5), on_sound(sound, 160), decoder_poll();
            printf("%d %d %d", ramps, restarts, (int)(AAD_STATE_BASE_BYTES));
        }
    """
    started, ramps, restarts, base = map(
        int, compiled(program.parent, device + "".join(blocks) + main).split()
    )
    assert (started, ramps, restarts) == (1, 9, 0)
    assert base == STATE_BASE_BYTES + 160 * 4  # pointers here are 4 bytes longer


@pytest.mark.slow
def test_names_of_channels_stay_text(tmp_path):
    names = ['a"b', "*/ #error", "c\\", "??/", "Öl\n7"]
    trials = [replace(trial, channels=names) for trial in planted_trials(2, channels=5)]
    aadkit.export_c(Decoder().fit(trials), tmp_path)
    text = """
        #include <stdio.h>
        #include "listener.h"
        int main(void) {
            const char *names[] = {AAD_LISTENER_CHANNEL_NAMES};
            for (int c = 0; c < AAD_LISTENER_CHANNELS; c++) printf("%s|", names[c]);
        }
    """
    assert compiled(tmp_path, text).split("|")[:-1] == names


@pytest.mark.slow
def test_the_host_program_names_each_mistake(program, tmp_path):
    eeg, *talkers = write_raw(trial := study()[0], tmp_path)
    trial.eeg[1:, 1:].astype("<f4").tofile(narrow := tmp_path / "narrow")
    trial.eeg[::2].astype("<f4").tofile(slow := tmp_path / "slow")
    soundfile.write(wave := tmp_path / "talker.wav", trial.streams[0], 8000, "FLOAT")
    (empty := tmp_path / "empty").touch()
    blob = program.with_name("listener.bin").read_bytes()
    (cut := tmp_path / "cut").write_bytes(blob[:-4])
    (later := tmp_path / "later").write_bytes(blob[:4] + b"\x09" + blob[5:])
    backward = replace(trial, channels=trial.channels[::-1])
    (other := tmp_path / "other").write_bytes(tables_for(usual_decoder(), backward).blob())
    for words, status, said in [
        (["--tables", other, eeg, *talkers], 0, "takes other channels"),
        ([eeg, talkers[0]], 1, "Give the EEG and 2 talkers"),
        ([narrow, *talkers], 1, "no whole samples of 8 float32"),
        ([slow, *talkers], 0, "Warning: The EEG lasts 15 s, as 8 channels at 250 Hz"),
        ([eeg, wave, wave], 1, "talker.wav has a header"),
        ([empty, *talkers], 1, "shorter than one window"),
        ([tmp_path / "none", *talkers], 1, "none cannot be read"),
        ([tmp_path, *talkers], 1, "cannot be read"),
        (["--tables", cut, eeg, *talkers], 1, "cut is damaged"),
        (["--tables", later, eeg, *talkers], 1, "another version"),
        (["--chunk", "0", eeg, *talkers], 1, "--chunk is 0"),
        (["--fast", eeg, *talkers], 1, "--fast is not understood"),
    ]:
        done = subprocess.run([program, *words], capture_output=True, text=True)
        assert (done.returncode, said in done.stderr) == (status, True), done.stderr
        assert bool(done.stdout) == (status == 0)


def fitted(*arguments, trials=None, **settings):
    return Decoder(*arguments, **settings).fit(trials or planted_trials(3, seconds=8, rate=128))


class Bolder(Hold):
    pass


REFUSED = {
    "only the default model, and this is ridge": lambda: fitted("ridge"),
    "only the default tracker, and this is hmm": lambda: fitted(tracker="hmm"),
    "has a lag": lambda: fitted(tracker="default:lag=2"),
    "run both ways": lambda: fitted(config={"frontend": {"zero_phase": True}}),
    "one band": lambda: fitted(config={"frontend": {"subbands": True}}),
    "lacks its stage Mel": lambda: fitted(speech="mel", trials=study(duration=6)),
    "aadkit 0.1.0": lambda: Decoder.load(ROOT / "tests/fixtures/v1/default.aad"),
    "not fitted": Decoder,
}


@pytest.mark.parametrize("reason", REFUSED)
def test_what_the_runtime_cannot_do_is_refused(reason, tmp_path):
    with pytest.raises(InputError, match=reason):
        aadkit.export_c(REFUSED[reason](), tmp_path / "c")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_it_warns_of_a_useless_decoder_and_of_a_costly_rate(cli, tmp_path):
    fitted(trials=planted_trials(6, seconds=60, gain=0)).save(model := tmp_path / "a.aad")
    printed = cli("export", model, "--format=c", "--eeg-rate=250.03")
    assert "not usable" in printed and "from 250.03 to 64 Hz takes 83 kB" in printed


def test_mistakes_in_the_options_are_refused(cli, tmp_path):
    fitted().save(model := tmp_path / "a.aad")
    with pytest.raises(InputError, match="lacks the gain rule Bolder"):
        aadkit.export_c(Decoder.load(model), tmp_path / "c", gain_rule=Bolder())
    for words, said in [
        (["--format=rust"], "Choose one of: onnx, c"),
        (["--eeg-rate=250"], "need --format c"),
        (["--out", tmp_path / "c"], "add --format c"),
        (["--format=c", "--out", model], "is a file"),
        (["--format=c", "--talkers=1"], "talkers"),
        (["--format=c", "--boost=40"], "boost"),
        (["--format=c", "--eeg-rate=20"], "The EEG is at 20 Hz"),
        (["--format=c", "--eeg-rate=1e6", "--stream-rate=1e6"], "over the limit"),
    ]:
        assert said in cli("export", model, *words, status=1)
    assert list(tmp_path.iterdir()) == [model]
