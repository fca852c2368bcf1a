"""What the terminal shows of a live run."""

import math
import time

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from aadkit.core.attention import written
from aadkit.live.player import Player
from aadkit.live.session import Session

_COLOURS = ("cyan", "magenta", "green", "blue", "yellow", "red")
_REDRAW_SECONDS, _LINE_SECONDS = 0.2, 10.0


def status(session: Session) -> str:
    """Return one line with the time, the delay and the lost samples."""
    if math.isnan(session.delay):
        return "Waiting for the first window."
    delay = f"delay {1000 * session.delay:.0f} ms" if session.delay > -0.1 else "ahead of the clock"
    lost = ", ".join(f"{buffer.name} {buffer.lost}" for buffer in session.aligner.buffers)
    nobody = "; the EEG follows nobody" if session.notices.nobody else ""
    joined = ", ".join(written(group) for group in session.conversations if group[1:])
    turns = f"; taking turns: {joined}" if joined else ""
    return f"{session.time:g} s; {delay}; lost samples: {lost}{nobody}{turns}"


def audio_status(session: Session, player: Player | None) -> str:
    """Return one line with the talkers' directions and the dropouts; empty without sound."""
    if not (session.audio and player):
        return ""
    scene = session.audio.source.scene
    places = " and ".join(f"{angle:+.0f}°" for angle in scene.directions if not math.isnan(angle))
    how = f", separated by {scene.separation:.0f} dB" if math.isfinite(scene.separation) else ""
    heard = (
        f"talkers{f' at {places}' if places else ''}{how}" if scene.separated else "passed through"
    )
    return (
        f"Sound: {heard}; {player.dropouts} dropouts; device delay {1000 * player.latency:.0f} ms"
    )


def picture(session: Session, player: Player | None = None) -> Group:
    """Draw a bar for each talker, with the windows that they won lately, above the status."""
    grid = Table.grid(padding=(0, 1))
    for k, (p, gain) in enumerate(zip(session.probabilities, session.gains, strict=True)):
        colour = _COLOURS[k % len(_COLOURS)]
        marks = "".join("#" if won == k + 1 else "." if won else "?" for won in session.history)
        grid.add_row(
            f"Talker {k + 1}",
            ProgressBar(1, p, width=14, complete_style=colour, finished_style=colour),
            f"{p:4.0%} {gain:+5.1f} dB",
            Text(marks, colour),
        )
    lines = filter(None, [status(session), audio_status(session, player)])
    return Group(grid, *map(Text, lines), Text(session.aligner.problem, "yellow"))


class Display:
    """Redraws in a terminal, and prints an occasional line elsewhere."""

    def __init__(self, console: Console) -> None:
        self._console, self._due = console, 0.0
        self._live = Live(console=console, auto_refresh=False)
        self._session: Session | None = None
        self._player: Player | None = None
        self._problem = ""

    def tell(self, message: str) -> None:
        """Print a line that stays."""
        self._console.print(message, style="yellow")

    def show(self, session: Session, player: Player | None) -> None:
        """Show the session's state if a redraw is due. It may be called at any rate."""
        self._session, self._player = session, player
        if player and (problem := player.problem) != self._problem:
            self._problem = problem
            self.tell(problem or "The sound device is back.")
        if time.monotonic() >= self._due:
            self._draw(session)

    def _draw(self, session: Session) -> None:
        if self._console.is_terminal:
            self._live.start()
            self._live.update(picture(session, self._player), refresh=True)
            self._due = time.monotonic() + _REDRAW_SECONDS
        else:
            shares = " ".join(f"{p:.0%}" for p in session.probabilities)
            self._console.print(status(session) + (f"; talkers: {shares}" if session.time else ""))
            if line := audio_status(session, self._player):
                self._console.print(line)
            self._due = time.monotonic() + _LINE_SECONDS

    def close(self) -> None:
        """Leave the last state on the screen."""
        if self._session:
            self._draw(self._session)
        self._live.stop()
