"""What a decoder was trained on, so that it is never scored on the same EEG."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from aadkit.core.attention import Array
from aadkit.frontend.facts import TrialFacts
from aadkit.pipeline.sharing import MIN_SHARED_HASHES


@dataclass(frozen=True, eq=False)
class Provenance:
    """The (mark,) fingerprint of all the training EEG, a prior's included, in rising order. It is
    not ``complete`` if any of that came from a model file that holds no fingerprint."""

    hashes: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    complete: bool = True

    def with_trials(self, trials: Sequence[TrialFacts]) -> "Provenance":
        """The provenance after training on these trials too."""
        hashes = [self.hashes, *(np.array(trial.eeg_hashes, np.int64) for trial in trials)]
        return Provenance(np.unique(np.concatenate(hashes)), self.complete)

    def includes(self, hashes: Sequence[int]) -> bool:
        """Whether EEG with these marks overlaps the EEG that is known to have been trained on."""
        return bool(np.count_nonzero(np.isin(hashes, self.hashes)) >= MIN_SHARED_HASHES)
