"""
Follow one listener's attention
===============================

Fit the default decoder on five trials, and decode a sixth that it has not seen.
"""

# %%
# A study is a sequence of trials. Each has EEG, the sound of two talkers, and who is attended.
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt

import aadkit

folder = TemporaryDirectory()
trials = aadkit.load(aadkit.simulate(folder.name, subjects=1, channels=32, strength=2))
decoder = aadkit.Decoder().fit(trials[1:])
print(decoder.describe())

# %%
# The model scores each talker in each second. Those scores are noisy, so the tracker gathers them
# over time, and gives the probability that each talker is attended.
figure, (top, bottom) = plt.subplots(2, figsize=(8, 4.5), sharex=True, layout="constrained")
decoder.evidence(trials[0]).plot(ax=top)
decoder.decode(trials[0]).plot(ax=bottom)
plt.show()

# %%
# The decoder's pattern shows how long after the sound the EEG follows the attended talker. Each
# line is one electrode.
decoder.plot("patterns", ax=plt.subplots(figsize=(8, 3.5), layout="constrained")[1])
plt.show()
folder.cleanup()
