"""Writes XDF files from the format's chunks."""

import struct
from typing import NamedTuple

import numpy as np


class Stream(NamedTuple):
    """``values`` are (time, channel) numbers, or a list of texts. The recorder measured a clock
    offset at the times ``checked``, which grows by ``drift``."""

    name: str
    rate: float
    times: np.ndarray
    values: object
    labels: tuple = ()
    types: tuple = ()
    source_id: str = ""
    checked: tuple = ()
    drift: float = 0.0


def _chunk(tag, content):
    return struct.pack("<BIH", 4, len(content) + 2, tag) + content


def _stream(number, stream):
    text = isinstance(stream.values, list)
    types = stream.types or [""] * len(stream.labels)
    channels = "".join(
        f"<channel><label>{label}</label><type>{kind}</type></channel>"
        for label, kind in zip(stream.labels, types, strict=True)
    )
    xml = (
        f"<info><name>{stream.name}</name><type>{stream.name}</type>"
        f"<source_id>{stream.source_id}</source_id>"
        f"<channel_count>{1 if text else stream.values.shape[1]}</channel_count>"
        f"<nominal_srate>{stream.rate}</nominal_srate>"
        f"<channel_format>{'string' if text else 'float32'}</channel_format>"
        f"<desc><channels>{channels}</channels></desc></info>"
    )
    rows = (
        bytes([1, len(row)]) + row.encode() if text else row.astype("<f4").tobytes()
        for row in stream.values
    )
    body = b"".join(
        struct.pack("<Bd", 8, t) + row for t, row in zip(stream.times, rows, strict=True)
    )
    offsets = b"".join(
        _chunk(4, struct.pack("<Idd", number, t, stream.drift * t)) for t in stream.checked
    )
    samples = struct.pack("<IBI", number, 4, len(stream.times)) + body
    return _chunk(2, struct.pack("<I", number) + xml.encode()) + _chunk(3, samples) + offsets


def write_xdf(path, *streams):
    head = b"XDF:" + _chunk(1, b"<info><version>1.0</version></info>")
    path.write_bytes(head + b"".join(_stream(n, stream) for n, stream in enumerate(streams, 1)))
