"""Fixed decision rules."""

from aadkit.trackers.base import Step, Tracker
from aadkit.trackers.markov import softmax


class Window(Tracker):
    """Each window alone."""

    def start(self) -> Step:
        return lambda evidence, last: softmax(evidence.logits)
