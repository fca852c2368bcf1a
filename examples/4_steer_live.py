"""
Steer the sound as it arrives
=============================

Feed a decoder a quarter of a second at a time, as an amplifier would, and follow the gains.
"""

# %%
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
import numpy as np

import aadkit

with TemporaryDirectory() as folder:
    study = aadkit.load(aadkit.simulate(folder, subjects=1, channels=32, switch_at=30, strength=2))
    decoder, trial = aadkit.Decoder(hop=0.25).fit(study[1:]), study[0]

# %%
# A stream takes chunks of any size, and never uses a later sample. After each push,
# ``stream.sound`` holds what the listener would hear, and ``stream.gains`` the new gains in dB.
stream, times, gains = decoder.stream(steer=True), [], []
pieces = round(4 * trial.duration)
chunks = [np.array_split(signal, pieces) for signal in (trial.eeg, *trial.streams)]
for eeg, *talkers in zip(*chunks, strict=True):
    times += list(stream.push(eeg, talkers).time)
    gains += list(stream.gains)

# %%
# The listener switches at 30 s.
_, ax = plt.subplots(figsize=(8, 3), layout="constrained")
ax.plot(times, gains, label=["Talker 1", "Talker 2"])
ax.axvline(30, color="grey", linestyle=":")
ax.set(xlabel="Time (s)", ylabel="Gain (dB)")
ax.legend()
plt.show()
