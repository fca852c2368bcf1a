"""Telling the user, once for each change, what is wrong with the signal."""

import math
from collections.abc import Collection, Iterator

from aadkit.audio.separation.base import Scene
from aadkit.core.channels import fold_case
from aadkit.core.evidence import Decisions
from aadkit.pipeline.diagnostics import NOBODY, delay_of

_LISTENING = 0.4  # the probability of following nobody, below which that is over
_LASTING = 3.0  # seconds of following nobody before that is told
_RECOVERED = 5.0  # seconds without a fault, so that a loose electrode is not named again and again
_MOVED = 0.02  # seconds by which the delay changes before it is told again


class Notices:
    """Turns changes in the signal's state into lines for the user. Known ``bads`` get none."""

    def __init__(self, bads: Collection[str]) -> None:
        self._known, self._failed = fold_case(list(bads)), dict[str, float]()
        self._valid, self._delay, self.nobody = True, 0.0, False
        self._heard = 0.0  # when the EEG last may have followed someone
        self._separated, self._agreed = True, math.inf  # as last told, and when it last was so

    def on_scene(self, scene: Scene, now: float) -> Iterator[str]:
        """Tell when talkers are not separated for long, and when they are again."""
        self._agreed = now if scene.separated == self._separated else min(now, self._agreed)
        if now - self._agreed >= (_RECOVERED if self._separated else 1.0):
            self._separated = scene.separated
            yield (
                "The talkers are separated."
                if scene.separated
                else "The talkers are not separated, so the microphones pass through. Each must "
                "have been heard, from a direction of their own, by microphones that differ."
            )

    def on(self, decisions: Decisions, faulty: Collection[str]) -> Iterator[str]:
        """Yield lines on the next decisions, at least one, and the electrodes now ``faulty``."""
        for n, time in enumerate(decisions.time):
            if decisions.valid[n] != self._valid:
                self._valid = not self._valid
                yield (
                    f"Decoding resumed at {time:g} s."
                    if self._valid
                    else f"No evidence at {time:g} s: a gap, or too few working electrodes. Gains "
                    "drift to neutral."
                )
            nobody = decisions.extras["nobody"][n] if "nobody" in decisions.extras else 0
            self._heard = self._heard if nobody > NOBODY else float(time)
            if nobody < _LISTENING if self.nobody else time - self._heard >= _LASTING:
                self.nobody = not self.nobody
                yield (
                    f"At {time:g} s the EEG follows nobody, so gains are neutral. Check that the "
                    "listener attends, the cap is on, and these are the talkers that they hear."
                    if self.nobody
                    else f"At {time:g} s the EEG follows a talker again."
                )
        yield from self._on_electrodes(float(decisions.time[-1]), faulty)
        delay = delay_of(decisions)
        if delay and delay.error < _MOVED and abs(delay.seconds - self._delay) > _MOVED:
            self._delay = delay.seconds
            yield f"Against the decoder's training, {delay}. That is allowed for."

    def _on_electrodes(self, time: float, faulty: Collection[str]) -> Iterator[str]:
        failing = [name for name in faulty if name.casefold() not in self._known]
        if new := [name for name in failing if name not in self._failed]:
            mended = ", and rebuilt from the other electrodes" if self._valid else ""
            yield f"Flat or noisy{mended}: {', '.join(new)}."
        self._failed |= dict.fromkeys(failing, time)
        if back := [name for name, last in self._failed.items() if time - last >= _RECOVERED]:
            self._failed = {name: last for name, last in self._failed.items() if name not in back}
            yield f"Working again: {', '.join(back)}."
