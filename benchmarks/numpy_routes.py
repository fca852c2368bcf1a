"""The three hand-tuned routes in NumPy, each against the plain computation of the same output.

Run: python benchmarks/numpy_routes.py
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import signal
from timing import best_times, show

from aadkit.audio.iir import IirFilter
from aadkit.frontend.speech import gammatone
from aadkit.frontend.speech.filter_bank import DecimatingFilterBank
from aadkit.trackers import markov

RNG = np.random.default_rng(0)


def compare(work: str, rounds: int, plain, ours) -> None:
    np.testing.assert_allclose(ours(), expected := plain(), atol=1e-4 * np.abs(expected).max())
    show(work, **best_times(rounds, baseline=plain, ours=ours))


def filter_bank(rate: int = 44100, step: int = 44) -> None:
    wave, taps = RNG.standard_normal(5 * rate, np.float32), gammatone._taps(rate)[:-1]
    taps = np.where(np.abs(taps) < 1e-20, 0, taps)  # subnormal products would slow the plain side

    def plain() -> np.ndarray:
        rows = sliding_window_view(np.pad(wave, (len(taps), 0)), len(taps))[: len(wave) : step]
        return np.hypot(*np.hsplit(rows.copy() @ taps, 2))

    def ours() -> np.ndarray:
        return DecimatingFilterBank(gammatone._groups(rate, step), len(taps))(wave[None])[0]

    compare(f"The gammatone bank against a product with all {len(taps)} taps", 10, plain, ours)


def short_chunks() -> None:
    sections = signal.butter(2, (1, 9), "bandpass", fs=64, output="sos")
    chunks = RNG.standard_normal((1000, 13, 64))

    def run(exact: bool) -> np.ndarray:
        return np.array(list(map(IirFilter(sections, exact=exact), chunks)))

    compare(
        "An IIR filter on short chunks against lfilter", 10, lambda: run(True), lambda: run(False)
    )


def forward_algorithm(switch: float = 0.01) -> None:
    logits = RNG.standard_normal((3600, 2))

    def plain() -> np.ndarray:
        belief, rows = np.full(2, 0.5), markov.likelihoods(logits)
        for row in rows:
            row *= markov.predict(belief, switch, 2)
            row /= row.sum()
            belief = row
        return rows

    compare(
        "The forward algorithm against a loop", 10, plain, lambda: markov.forward(logits, switch)
    )


if __name__ == "__main__":
    filter_bank()
    short_chunks()
    forward_algorithm()
