"""
Response functions
==================

See how the EEG responds to attended speech, and how much less to ignored speech.
"""

# %%
# A temporal response function is the EEG's answer to a brief rise in a talker's level. Only the
# peaks that are clear of the noise are listed.
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt

import aadkit

with TemporaryDirectory() as folder:
    manifest = aadkit.simulate(folder, subjects=3, trials=4, channels=32, rate=64, strength=3)
    found = aadkit.responses(aadkit.load(manifest))
found.peaks.query("subject == 'S01'").round(3)

# %%
# Each line is one electrode.
found.plot("butterfly", ax=plt.subplots(figsize=(8, 3.5), layout="constrained")[1])
plt.show()

# %%
found.plot("topomaps", ax=plt.subplots(figsize=(8, 4), layout="constrained")[1])
plt.show()
