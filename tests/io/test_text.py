"""Text tables as headsets' programs write them, with samples lost on the way."""

import numpy as np
import pandas as pd
import pytest
from labs import EEG, NAMES, RATE, Session, manifest

import aadkit
from aadkit import InputError

LOSSY = Session(cuts=((5 * RATE, 5 * RATE + 400),))  # more than one turn of a counter
KEPT, TABLE = LOSSY.kept, pd.DataFrame(LOSSY.stored, columns=NAMES)
DATES = pd.Timestamp("2024-01-02 23:59:52") + pd.to_timedelta(KEPT / RATE, unit="s")
STAMPS = DATES.strftime("%Y-%m-%d %H:%M:%S.%f")
MOTION = np.random.default_rng(1).random((len(KEPT), 13))


def openbci_3():
    table = pd.DataFrame(np.c_[KEPT % 256, TABLE, MOTION[:, :3]]).assign(t=STAMPS.str[11:])
    table.iloc[0, 0] = 200
    head = f"%OpenBCI Raw EEG Data\n%Sample Rate = {RATE}.0 Hz\n%EEG data followed by Accel Data\n"
    return head + table.to_csv(index=False, header=False)


def brainflow():
    table = pd.DataFrame(np.c_[KEPT % 256, TABLE, MOTION, 1.7e9 + KEPT / RATE, 0 * KEPT])
    return table.to_csv(sep="\t", index=False, header=False, float_format="%.6f")


def mind_monitor():
    table = pd.DataFrame({"TimeStamp": STAMPS, "Alpha_TP9": MOTION[:, 0]}).join(TABLE)
    lines = table.to_csv(index=False).splitlines()
    for n in range(500, 0, -50):
        lines.insert(n, f"{STAMPS[n - 1]}{',' * 10}/muse/elements/blink")
    return "\n".join([f"{lines[0]},Elements", *lines[1:]])


def stating_the_rate(table):
    return f"# fs = {RATE}\n{table.to_csv(index=False)}"


TEXTS = {
    "OpenBCI 3": openbci_3,
    "BrainFlow": brainflow,
    "Mind Monitor": mind_monitor,
    "dates": lambda: TABLE.assign(when=STAMPS).to_csv(index=False),
    "microseconds": lambda: TABLE.assign(LocalTime=KEPT * 1e6 / RATE).to_csv(index=False),
    "packets": lambda: stating_the_rate(TABLE.assign(n=range(len(KEPT)), Packet=KEPT // 16)),
    "bare rows": lambda: stating_the_rate(TABLE.set_index(KEPT).reindex(range(len(EEG)))),
}


def loaded(folder, content, **row):
    (folder / "s.csv").write_text(content)
    return aadkit.load(manifest(folder, "s.csv", row or {"eeg_start": 2}))[0]


@pytest.mark.parametrize("form", TEXTS)
def test_only_the_eeg_is_read_and_at_its_true_times(form, tmp_path):
    trial = loaded(tmp_path, TEXTS[form]())
    np.testing.assert_array_equal(trial.eeg, LOSSY.expected(2 * RATE))


def test_a_counter_that_is_reset_is_a_break(tmp_path):
    table = TABLE.assign(Counter=np.r_[: 5 * RATE, : len(KEPT) - 5 * RATE])
    with pytest.raises(InputError, match=r"at 5\.000 s \(its column Counter jumps"):
        loaded(tmp_path, stating_the_rate(table))


def test_times_that_start_over_are_epochs(tmp_path):
    times = np.tile(np.arange(-RATE, 13 * RATE) / RATE, 2)
    content = pd.DataFrame(EEG, columns=NAMES).assign(time=times).to_csv(index=False)
    np.testing.assert_array_equal(
        loaded(tmp_path, content, epoch=2).eeg, EEG[15 * RATE : 25 * RATE]
    )
