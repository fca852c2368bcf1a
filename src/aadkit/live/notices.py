"""Telling the user, once for each change, what is wrong with the signal."""

import math
from collections.abc import Collection, Iterator

from aadkit.audio.separation.base import Scene, on_dead_microphones
from aadkit.core.channels import fold_case
from aadkit.core.evidence import Decisions
from aadkit.pipeline.diagnostics import NOBODY, delay_of

_FOLLOWS_AGAIN = 0.4  # below this probability of nobody, the listener follows a talker again
_NOBODY_SECONDS = 3.0  # for which the EEG must follow nobody before the user is told
_SEPARATED_SECONDS, _UNSEPARATED_SECONDS = 1.0, 5.0  # for which each state lasts before it is told
_RECOVERED = 5.0  # seconds without a fault, so that a loose electrode is not named again and again
_MOVED = 0.02  # seconds by which the delay changes before it is told again


class Notices:
    """Turns changes in the signal's state into lines for the user. Known ``bads`` get none."""

    def __init__(self, bads: Collection[str]) -> None:
        self._known, self._failed = fold_case(list(bads)), dict[str, float]()
        self._valid, self._delay, self.nobody = True, 0.0, False
        self._followed_at = 0.0  # the last time at which the EEG may have followed a talker
        self._told_separated = True
        self._dead: tuple[int, ...] = ()
        self._as_told_at = math.inf  # the last time at which the scene was as the user was told

    def on_scene(self, scene: Scene, now: float) -> Iterator[str]:
        """Tell when talkers are not separated for long, and when they are again.

        A microphone that dies or comes back is told at once.
        """
        if scene.dead != self._dead:
            self._dead = scene.dead
            yield on_dead_microphones(scene.dead) if scene.dead else "All microphones work again."
        if scene.dead:
            self._as_told_at = math.inf
            return
        is_as_told = scene.separated == self._told_separated
        self._as_told_at = now if is_as_told else min(now, self._as_told_at)
        wait = _SEPARATED_SECONDS if scene.separated else _UNSEPARATED_SECONDS
        if now - self._as_told_at >= wait:
            self._told_separated, self._as_told_at = scene.separated, now
            yield (
                "The talkers are separated."
                if scene.separated
                else "The talkers are not separated, so the microphones pass through. Each must "
                "have been heard, from a direction of their own, by microphones that differ."
            )

    def on_decisions(self, decisions: Decisions, faulty: Collection[str]) -> Iterator[str]:
        """Tell of changes in one or more new decisions, and in the ``faulty`` electrodes."""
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
            self._followed_at = self._followed_at if nobody > NOBODY else float(time)
            recovered = self.nobody and nobody < _FOLLOWS_AGAIN
            lost = not self.nobody and time - self._followed_at >= _NOBODY_SECONDS
            if recovered or lost:
                self.nobody = not self.nobody
                yield (
                    f"At {time:g} s the EEG follows nobody. Check that the "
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
