"""The reader of any BIDS study, which goes through the manifest that its events make."""

from collections.abc import Sequence
from pathlib import Path

from aadkit.core.errors import WRITE_A_MANIFEST, InputError
from aadkit.core.study import Entry
from aadkit.datasets.public.reader import Reader
from aadkit.io import bids
from aadkit.io.bids_events import BidsOptions
from aadkit.io.eeg.inheritance import root_of
from aadkit.io.manifest import REQUIRED, read_manifest
from aadkit.io.tables import as_table


def _entries(files: Sequence[Path], options: BidsOptions) -> list[Entry]:
    paths = bids.recordings(files)
    root = root_of(paths[0])
    rows = bids.rows(paths, options, root)
    if not any(row["stream_1"] for row in rows):
        raise InputError(
            f"{root} is a BIDS folder, whose events.tsv give no trial with its talkers. Say which "
            "events start one and where its sound is, as in --reader trigger=speech --reader "
            f"streams=left_file+right_file; or {WRITE_A_MANIFEST}"
        )
    return list(
        read_manifest(as_table(root / "(the manifest from its events)", rows, REQUIRED)).entries
    )


READER = Reader(
    BidsOptions,
    lambda files: bool(bids.recordings(files)),
    _entries,
    r"sub-.*_eeg\.[\w.]+",
    bids.subject_of,
)
