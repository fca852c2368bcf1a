"""One listener with their folder. Only a connection in their name lets anything into it."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from aadkit.core.errors import InputError, on_failure
from aadkit.listening.decoders import Decoders
from aadkit.listening.folder import STORIES, Folder, listener_code
from aadkit.listening.handed import HandedFiles
from aadkit.listening.hardware import SILENT, Hardware, find_headphones
from aadkit.listening.reporting import Reporter
from aadkit.listening.settings import ListenSettings
from aadkit.store.files import file_stem


class Listener:
    """A listener's folder with their files, decoders and report.

    Parameters
    ----------
    path
        The folder, which is refused if it holds someone else's recordings.
    subject
        The listener's code. By default it is the folder's.
    given
        The settings. Once the folder has blocks, their length takes the place of the given one.
    """

    def __init__(self, path: Path, subject: str | None, given: ListenSettings) -> None:
        with ExitStack() as parts:
            self.folder = folder = Folder(path)
            parts.callback(folder.close)
            notes = folder.notes
            self._subject = notes.subject if subject is None else listener_code(subject)
            self._traits = {"simulated": given.simulate, "seed": given.seed}
            folder.check(subject=self._subject, **self._traits)
            # Blocks of one length share no sound, and weigh alike.
            block = notes.block_seconds if notes.blocks else given.block
            self.settings = given.model_copy(update={"block": block})
            self.handed = HandedFiles(folder, block)
            self.decoders, self.reporter = Decoders(folder, self.handed.decoder), Reporter(folder)
            parts.callback(self.decoders.close)
            parts.callback(self.reporter.close)
            self._parts = parts.pop_all()

    def connect(
        self, eeg: str | None, source_id: str | None, device: str | None, subject: str | None
    ) -> Hardware:
        """Open the equipment, and if the folder is this listener's, keep the files that wait.

        The connection is noted in the folder. Nothing can be recorded without the ``Hardware`` that
        this returns. The arguments are those of ``Listening.connect``.
        """
        settings, folder, handed = self.settings, self.folder, self.handed
        subject, eeg = self._check_subject(subject), eeg or folder.notes.eeg
        if fault := next(filter(None, map(handed.faults.get, STORIES)), None):
            raise InputError(fault)
        if not settings.simulate and not (eeg and all(handed.stories)):
            lack = "a sound file for each of the two stories" if eeg else "the amplifier's stream"
            raise InputError(f"Choose {lack} first.")
        headphones, sitting = find_headphones(device, settings), int(folder.next_recording().name)
        hardware = Hardware(
            settings,
            (eeg, source_id),
            headphones,
            handed.stories,
            self._fallback_labels(eeg),
            sitting,
        )
        with on_failure(hardware.audio.close):
            folder.check(channels=hardware.eeg.labels)
            self.keep(
                hardware.eeg.labels,
                subject=subject,
                **self._traits,
                block_seconds=settings.block,
                stories_key=folder.notes.stories_key
                if folder.notes.blocks
                else hardware.stories.key,
                eeg=hardware.eeg.name,
                device=headphones.name if headphones else SILENT,
            )
        self._subject = subject
        return hardware

    def _fallback_labels(self, eeg: str) -> Sequence[str]:
        """Return the names for this stream's channels, should it give none."""
        notes, decoder = self.folder.notes, self.handed.decoder
        if self.folder.is_taken and eeg == notes.eeg:
            return notes.channels
        return decoder.inputs.recorded if decoder else ()

    def _check_subject(self, subject: str | None) -> str:
        """Return the listener's code, or refuse someone else and drop the files that wait.

        Files that were chosen for someone else must not wait for the folder's own listener.
        """
        subject = self._subject if subject is None else listener_code(subject)
        try:
            self.folder.check(subject=subject)
        except InputError as error:
            dropped = " The files that you chose were not kept." * self.handed.forget()
            raise InputError(f"{error}{dropped}") from None
        return subject

    def keep(self, channels: Sequence[str], **changes: Any) -> None:
        """Take the files that wait into the folder, for a connection with these ``channels``."""
        if self.handed.keep(channels, **changes):
            self.decoders.bring(self.handed.decoder)

    def successor(self, subject: str, given: ListenSettings) -> "Listener":
        """Open a new listener with the same stories, in a new folder beside this one."""
        if self.is_busy:
            raise InputError(
                f"The decoder or the report of {self._subject} is still being made. Begin the new "
                "listener when that is done."
            )
        path = self.folder.path.resolve().parent / file_stem(listener_code(subject))
        if path.exists():
            raise InputError(
                f"{path} exists, and a new listener needs a new folder. Choose another code. To go "
                "on with a listener who is there, start again with that folder as --out."
            )
        listener, copies = Listener(path, subject, given), self.handed.copies
        with on_failure(listener.close):
            for kind, story in zip(STORIES, self.handed.stories, strict=True):
                if story:
                    with suppress(InputError):  # too short for other blocks; the page asks for one
                        listener.handed.add(kind, story, copies[kind].name, ())
        return listener

    @property
    def is_busy(self) -> bool:
        """Whether a fit or a report is under way."""
        return self.decoders.is_fitting or self.reporter.is_running

    def step(self) -> None:
        """Bring the manifests and the decoder up to date with the recordings."""
        self.folder.write_derived_files()
        self.decoders.step()

    def state(self) -> dict[str, Any]:
        """Return the listener's part of ``Listening.state``."""
        folder, notes = self.folder, self.folder.notes
        return {
            **notes.model_dump(include={"eeg", "device"}),
            "subject": self._subject,
            "simulated": self.settings.simulate,
            "folder": str(folder.path),
            "taken": folder.is_taken,
            "handed": {kind: copy.name for kind, copy in self.handed.copies.items()},
            "notices": [*self.handed.faults.values(), *folder.stale_files.values()],
            "settings": self.settings.model_dump(),
            "calibration": self.decoders.state(),
            "listened": len(notes.listened),
            "scores": [score.model_dump() for score in notes.scores],
            "report": self.reporter.state(),
        }

    def close(self) -> None:
        """End any report or fit, and release the folder."""
        self._parts.close()
