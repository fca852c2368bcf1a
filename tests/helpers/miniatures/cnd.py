"""CND in miniature, with each way of telling who is attended."""

import numpy as np

from miniatures.listening import listening
from miniatures.matfiles import cell, struct_array, write_mat

CHANNELS = ["Fp1", "AF7", "T7", "Oz", "Pz", "Cz"]
SECONDS, SWITCH, PADDING = 20, 8, 32
OPTIONS = {
    "labels": {"streams": "Anna+Bert", "labels": "Attention"},
    "attended": {"streams": "Masker+Target", "attended": "Target"},
    "ignored": {"streams": "1", "ignored": "dataStimIgnored{}.mat"},
}


def truth(k):
    return listening(k, SECONDS, len(CHANNELS))


def write(folder, version="5", kind="labels", trials=4, first_code=1, padded=PADDING, **fields):
    """The stimuli have half the EEG's rate, and the EEG starts with padding."""
    eeg, target, masker = zip(*map(truth, range(trials)), strict=True)
    target, masker = np.array(target)[:, ::2], np.array(masker)[:, ::2]
    neural = {
        "data": [np.vstack([np.zeros((padded, len(CHANNELS))), x]) for x in eeg],
        "fs": 64,
        "chanlocs": struct_array([{"labels": name, "X": 0} for name in CHANNELS]),
        "origTrialPosition": np.arange(trials, 0.0, -1),
        "paddingStartSample": PADDING,
    }
    write_mat(folder / "dataCND" / "dataSub3.mat", {"neural": neural | fields}, version)
    if kind == "labels":
        labels = (np.arange(trials)[:, None] + (np.arange(SECONDS * 32) >= SWITCH * 32)) % 2
        features = {
            "Anna": np.where(labels, masker, target),
            "Attention": labels + float(first_code),
            "Bert": np.where(labels, target, masker),
        }
        files = {"dataCND/dataStim.mat": features}
    elif kind == "attended":
        files = {"dataCND/dataStim.mat": {"Target": target, "Masker": masker}}
    else:
        files = {
            "stimCND/dataStim3.mat": {"Envelope": target},
            "stimCND/dataStimIgnored3.mat": {"Envelope": masker},
        }
    for name, features in files.items():
        stim = {
            "data": cell([list(rows) for rows in features.values()]),
            "names": list(features),
            "fs": 32,
            "stimIdxs": np.arange(trials) + 11.0,
            "condIdxs": np.arange(trials) // 2 + 1.0,
            "condNames": ["Quiet", "Babble"],
        }
        write_mat(folder / name, {"stim": stim}, version)
    return dict(OPTIONS[kind])
