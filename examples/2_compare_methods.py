"""
Compare models and trackers
===========================

Cross-validate two models, each with and without a tracker, on four listeners.
"""

# %%
# The tracker ``window`` decides each window alone. Give ``evaluate`` a folder as its second
# argument, and it also writes a report.
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt

import aadkit

with TemporaryDirectory() as folder:
    trials = aadkit.load(aadkit.simulate(folder, trials=4, channels=16, rate=64, strength=2))
    results = aadkit.evaluate(trials, model=["default", "ridge"], tracker=["window", "default"])
results.summary[["method", "accuracy", "delay_from_switch"]].round(2)

# %%
# Each small dot is a listener.
results.plot("accuracy", ax=plt.subplots(figsize=(8, 3.5), layout="constrained")[1])
plt.show()

# %%
# The controls decode data in which there is nothing to find. They should lie in their chance band.
results.plot("controls", ax=plt.subplots(figsize=(8, 3), layout="constrained")[1])
plt.show()
