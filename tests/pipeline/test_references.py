"""From raw EEG and sound to decisions, gains and steered sound, against stored outputs."""

from dataclasses import replace

import numpy as np
import pytest
import references
import soundfile
from marks import slow_but

from aadkit.workflows.steer import steer

QUICK = [name for name, settings in references.DECODERS.items() if "epochs" not in settings]
QUICK += ["adapt", "separate", "live"]


@pytest.mark.parametrize("case", slow_but(QUICK, references.CASES))
def test_outputs_are_those_of_the_reference(case):
    with np.load(references.FILE) as file:
        stored = {key.partition("/")[2]: file[key] for key in file if key.startswith(f"{case}/")}
    found = references.CASES[case]()
    assert found.keys() == stored.keys()
    for name, expected in stored.items():
        size = np.abs(np.nan_to_num(expected)).max()
        np.testing.assert_allclose(found[name], expected, 0, 1e-3 * size, err_msg=name)


@pytest.mark.slow
def test_steer_a_stream_and_a_live_run_give_the_same_gains(tmp_path):
    """``steer`` gives no gains, so its sound is compared with a mix at the stream's gains."""
    streamed, live = references.streamed()["placed gains"], references.live()["gains"]
    np.testing.assert_allclose(live, streamed, atol=1e-4)
    assert streamed[:, 0].max() == streamed[:, 1].max() == 9

    decoder, trial = references.decoder(), replace(references.trial(0), places=())
    row = steer(decoder, [trial], tmp_path, constant_loudness=False).iloc[0]
    plain, steered = (soundfile.read(tmp_path / row[kind])[0] for kind in ("mixture", "steered"))
    talkers, times = np.hstack(trial.streams), np.arange(len(plain)) / trial.stream_rate
    level = np.linalg.lstsq(talkers, plain)[0].mean()
    # Each gain is reached one hop after its decision, on a straight line in dB.
    reached = 1 + decoder.hop * np.arange(len(streamed) + 1)
    curves = [np.interp(times, reached, np.r_[0, gains]) for gains in streamed.T]
    expected = level * (talkers * 10 ** (np.transpose(curves) / 20)).sum(axis=1)
    np.testing.assert_allclose(steered, expected, atol=2e-4)
