"""What a model keeps of its covariances, to serve as the prior for another listener.

The EEG's block for lags (i, j) depends only on j − i, apart from a few samples at the edges of
trials. So its first row of blocks stands for the whole matrix, which is most of a model file.
"""

from dataclasses import replace

import numpy as np

from aadkit.models.linear.moments import Covariances


def condensed(moments: Covariances, channels: int) -> Covariances:
    """With ``eeg`` cut to (channel, lag × channel), and in single precision."""
    kept = moments.eeg[:channels], moments.cross, moments.speech
    eeg, cross, speech = (matrix.astype(np.float32) for matrix in kept)
    return Covariances(eeg, cross, speech, moments.rows)


def expanded(memory: Covariances) -> Covariances:
    """With all of ``eeg``: the rows that it holds, repeated down the diagonal."""
    channels, size = memory.eeg.shape
    eeg = np.empty((size, size))
    for first in range(0, size, channels):
        eeg[first:, first : first + channels] = memory.eeg[:, : size - first].T
        eeg[first : first + channels, first:] = memory.eeg[:, : size - first]
    return replace(
        memory, eeg=eeg, cross=memory.cross.astype(float), speech=memory.speech.astype(float)
    )
