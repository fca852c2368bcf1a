"""Streaming on one core, in processor time: 64 channels at 500 Hz, two talkers at 16 kHz, and a hop
of 0.2 s.

Run: python benchmarks/streaming.py [HOURS]    how long the memory test runs; 8 by default
"""

import resource
import sys
import time

import numpy as np
from threadpoolctl import threadpool_limits

import aadkit

HOP = 0.2
RNG = np.random.default_rng(0)


def noise(seconds: float) -> tuple[np.ndarray, np.ndarray]:
    eeg = RNG.standard_normal((round(500 * seconds), 64), np.float32)
    return eeg, RNG.standard_normal((2, round(16000 * seconds)), np.float32)


def measure(name: str, hours: float, **settings: object) -> None:
    trials = [aadkit.Trial(e, 500, s, 16000, [(0, 0), (5, 1)]) for e, s in map(noise, [10] * 3)]
    stream = aadkit.Decoder(hop=HOP, **settings).fit(trials).stream()
    chunks = [noise(HOP) for _ in range(50)]
    spent, memory = np.ones(round(hours * 3600 / HOP)), []
    with threadpool_limits(1):
        for n in range(len(spent)):
            start = time.process_time()
            stream.push(*chunks[n % len(chunks)])
            spent[n] = time.process_time() - start
            if n + 1 in (len(spent) // 16, len(spent)):
                with open("/proc/self/statm") as status:  # noqa: PTH123
                    memory.append(int(status.read().split()[1]) * resource.getpagesize() / 2**20)
    print(
        f"{name}: {HOP / spent.mean():.0f}× real time, 99th percentile "
        f"{1000 * np.percentile(spent, 99):.1f} ms; {memory[0]:.1f} MB after {hours / 16:g} h, "
        f"{memory[1]:.1f} MB after {hours:g} h",
        flush=True,
    )


if __name__ == "__main__":
    length = float(sys.argv[1]) if sys.argv[1:] else 8.0
    measure("default", length)
    measure(
        "ESCNet with SGAD", length, model="escnet:published=true", tracker="sgad:epochs=1", epochs=1
    )
