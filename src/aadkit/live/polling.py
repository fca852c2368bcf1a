"""The polling loop that drives every live run: ``live``, ``listen`` and its page."""

import time
from collections.abc import Callable


def poll(step: Callable[[], None], pause: Callable[[], float], done: Callable[[], bool]) -> None:
    """Sleep and take a step, again and again.

    Parameters
    ----------
    step
        Pulls the new samples, and does what is due.
    pause
        Gives the seconds to sleep before the next step. With sound that is tens of milliseconds,
        since every step competes with the audio callback for the interpreter.
    done
        Tells whether to stop. It is asked before each pause.
    """
    while not done():
        time.sleep(pause())
        step()
