"""One listener with their folder. Only a connection in their name lets anything into it."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

from aadkit.core.errors import InputError, on_failure
from aadkit.listening.channels import Channels, channels_of, chosen
from aadkit.listening.decoders import Decoders
from aadkit.listening.folder import STORIES, Folder, listener_code
from aadkit.listening.handed import HandedFiles
from aadkit.listening.hardware import SILENT, Hardware, find_headphones
from aadkit.listening.notes import Notes
from aadkit.listening.reporting import Reporter
from aadkit.listening.settings import ListenSettings
from aadkit.live.identity import Wanted
from aadkit.store.files import file_stem

_DRY_RUN = "The finished blocks are a dry run without sound. The next block replaces them."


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
    before
        The notes of the listener before, whose equipment is offered until this one has connected.
    """

    def __init__(
        self, path: Path, subject: str | None, given: ListenSettings, before: Notes | None = None
    ) -> None:
        self._before = before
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
            self.decoders = Decoders(folder, self.handed.decoder, given.test)
            self.reporter = Reporter(folder)
            parts.callback(self.decoders.close)
            parts.callback(self.reporter.close)
            self._parts = parts.pop_all()

    @property
    def _last(self) -> Notes:
        """The notes that have the equipment of the last connection."""
        return self._before if self._before and not self.folder.notes.eeg else self.folder.notes

    def connect(
        self, eeg: str | None, source_id: str | None, device: str | None, subject: str | None
    ) -> Hardware:
        """Open the equipment, and if the folder is this listener's, keep the files that wait.

        The connection is noted in the folder. Nothing can be recorded without the ``Hardware`` that
        this returns. The arguments are those of ``Listening.connect``.
        """
        settings, folder, handed = self.settings, self.folder, self.handed
        subject, eeg = self._check_subject(subject), eeg or self._last.eeg
        if fault := next(filter(None, map(handed.faults.get, STORIES)), None):
            raise InputError(fault)
        if not settings.simulate and not (eeg and all(handed.stories)):
            lack = "a sound file for each of the two stories" if eeg else "the amplifier's stream"
            raise InputError(f"Choose {lack} first.")
        headphones, sitting = find_headphones(device, settings), int(folder.next_recording().name)
        notes, columns = folder.notes, handed.decoder.inputs.recorded if handed.decoder else ()
        if source_id is None and folder.is_taken and eeg == notes.eeg:
            source_id = notes.source_id
        channels = partial(channels_of, last=self._last, decoder=columns)
        wanted = Wanted(eeg, source_id or None)
        hardware = Hardware(settings, wanted, headphones, handed.stories, channels, sitting)
        with on_failure(hardware.close):
            self._check_amplifier(hardware)
            self.keep(
                hardware.channels,
                subject=subject,
                **self._traits,
                block_seconds=settings.block,
                stories_key=notes.stories_key if notes.blocks else hardware.stories.key,
                eeg=hardware.eeg.name,
                source_id=hardware.amplifier.source_id if hardware.amplifier else "",
                labels=hardware.declared.labels,
                device=headphones.label if headphones else SILENT,
            )
        self._subject, assessment = subject, folder.notes.assessment
        if assessment.accuracy is not None and assessment.test_seconds != settings.test:
            self.decoders.refit()
        return hardware

    def _check_amplifier(self, hardware: Hardware) -> None:
        """Refuse other electrodes, and another amplifier while the folder's own is running."""
        folder, amplifier = self.folder, hardware.amplifier
        folder.check(channels=hardware.channels.names)
        own = folder.notes.eeg, folder.notes.source_id
        if not (amplifier and folder.is_taken) or own == (hardware.eeg.name, amplifier.source_id):
            return
        if own[1] and amplifier.sees(*own):
            raise folder.refusal(f" from another amplifier, which is running (source_id {own[1]})")

    def choose_channels(self, hardware: Hardware, names: Sequence[str]) -> None:
        """Take and note the user's choice of channels, unless the recordings have another."""
        channels = chosen(hardware.declared, names)
        if self.folder.is_taken and channels[:2] != hardware.channels[:2]:
            raise self.folder.refusal(" with other electrodes")
        self.keep(channels)
        hardware.use(channels)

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

    def keep(self, channels: Channels, **changes: Any) -> None:
        """Take the files that wait into the folder, for a connection with these ``channels``."""
        electrodes = () if channels.guessed else channels.electrodes
        names = {"channels": channels.names, "electrodes": electrodes}
        if self.handed.keep(electrodes, **names, **changes):
            self.decoders.bring(self.handed.decoder)

    def successor(self, subject: str, given: ListenSettings) -> "Listener":
        """Open a new listener with the same stories, in a new folder beside this one."""
        path = self.folder.path.resolve().parent / file_stem(listener_code(subject))
        if listener_code(subject).casefold() == self._subject.casefold():
            raise InputError(f"{subject} is this listener's code. Give the new one another.")
        if self.reporter.is_running or (self.decoders.is_fitting and self.decoders.is_behind):
            raise InputError(
                f"The decoder or the report of {self._subject} is still being made. Begin the new "
                "listener when that is done."
            )
        if path.exists():
            raise InputError(
                f"{path} exists, and a new listener needs a new folder. Choose another code. To go "
                "on with a listener who is there, start again with that folder as --out."
            )
        listener, copies = Listener(path, subject, given, self._last), self.handed.copies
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
        folder, notes, used = self.folder, self.folder.notes, self.decoders.in_use
        scores = [
            score.model_dump()
            | {"words": str(score), "passed": score.passed}
            | {"current": bool(used and used.checksum == score.checksum)}
            for score in notes.scores
        ]
        faults = [*self.handed.faults.values(), *folder.stale_files.values(), self.decoders.failure]
        faults += [_DRY_RUN] * (notes.silent and notes.device != SILENT)
        return {
            **self._last.model_dump(include={"eeg", "source_id", "device"}),
            "subject": self._subject,
            "simulated": self.settings.simulate,
            "folder": str(folder.path),
            "taken": folder.is_taken,
            "dry_run": notes.silent,
            "handed": {kind: copy.name for kind, copy in self.handed.copies.items()},
            "notices": list(filter(None, faults)),
            "settings": self.settings.model_dump(),
            "calibration": self.decoders.state(),
            "listened": len(notes.listened),
            "scores": scores,
            "report": self.reporter.state(),
        }

    def close(self) -> None:
        """End any report or fit, and release the folder."""
        self._parts.close()
