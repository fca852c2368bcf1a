"""What the fork server of forking.py imports, once for all its processes."""

import gc
import importlib
import sys

MODULES = """
aadkit.analysis.responses.study aadkit.audio.separation.iva aadkit.cli aadkit.console.server
aadkit.datasets.download aadkit.frontend.speech.gammatone aadkit.frontend.speech.onsets
aadkit.live.display aadkit.models.linear.forward aadkit.models.linear.ridge aadkit.store.resumable
aadkit.trackers.calibrated aadkit.trackers.hmm aadkit.trackers.rules aadkit.workflows.demo
aadkit.workflows.reproduce aadkit.workflows.responses forking killing
matplotlib.backends.backend_pdf matplotlib.backends.backend_svg mne.forward.forward mne_bids
mne.channels.montage mne.minimum_norm.inverse mne.preprocessing.ica mne.time_frequency.tfr
pandas.io.formats.style rich.progress rich.table
"""

gc.disable()
for module in MODULES.split():
    importlib.import_module(module)
for package in map(importlib.import_module, ("mne.io", "mne.stats")):
    for name in package.__all__:  # which load on first use
        getattr(package, name)
gc.freeze()  # or each process would copy every page, only to search it for garbage
gc.enable()

# The first two read their settings as they load, which must follow a test's own environment.
assert not {"pylsl", "sounddevice", "torch"} & set(sys.modules)
