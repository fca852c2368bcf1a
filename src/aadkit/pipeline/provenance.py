"""The fingerprint of a decoder's training EEG, so that it is never scored on the same EEG."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from aadkit.core.attention import Array
from aadkit.frontend.facts import TrialFacts
from aadkit.pipeline.sharing import MIN_SHARED_HASHES


@dataclass(frozen=True, eq=False)
class Provenance:
    """The fingerprint of all the training EEG, a prior's included.

    Attributes
    ----------
    hashes : (hash,)
        Its landmark hashes in rising order.
    complete
        False if any of that EEG came from a model file that holds no fingerprint.
    """

    hashes: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    complete: bool = True

    def with_trials(self, trials: Sequence[TrialFacts]) -> "Provenance":
        """Return the provenance after training on these trials too."""
        hashes = [self.hashes, *(np.array(trial.eeg_hashes, np.int64) for trial in trials)]
        return Provenance(np.unique(np.concatenate(hashes)), self.complete)

    def includes(self, hashes: Sequence[int]) -> bool:
        """Tell whether EEG with these hashes overlaps the known training EEG."""
        return bool(np.count_nonzero(np.isin(hashes, self.hashes)) >= MIN_SHARED_HASHES)
