"""Counting the frames of an MP3 file, whose tag may be absent or wrong.

Without a tag, libsndfile guesses the length from the first frame's bit rate, and reads no further.
"""

from collections.abc import Iterator

_KILOBITS = {  # of layer III, by whether it is MPEG-1 and then by the header's index
    True: (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0),
    False: (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0),
}
_MPEG_1_RATE = 32000  # Hz; the later versions are for lower rates, and have frames half as long
_TRIMMED_FRAMES = 4  # that a tag may take off, for the encoder's delay and padding


def with_true_length(content: bytes, rate: int, stated: int) -> bytes | None:
    """Return an MP3 with a Xing tag that counts its frames, or None if it needs none.

    Parameters
    ----------
    content
        The file's bytes.
    rate, stated
        Its sampling rate in Hz, and the number of samples that it is said to have.
    """
    frames, samples = list(_frames(content, rate)), 1152 if rate >= _MPEG_1_RATE else 576
    if (len(frames) - _TRIMMED_FRAMES) * samples <= stated:
        return None
    first = frames[0]
    mono = first[3] >> 6 == 3
    side_information = ((17, 9), (32, 17))[not mono][rate < _MPEG_1_RATE]  # bytes
    if first[4 + side_information :].startswith((b"Xing", b"Info")):
        tagged = bytearray(frames.pop(0))  # it also has the encoder's delay, which stays
    else:  # a header like the first, but with no checksum or padding, and with room for the tag
        header = bytes([0xFF, first[1] | 1, 0x90 | first[2] & 0x0C, first[3]])
        tagged = bytearray(header.ljust(_size(header, rate), b"\0"))
        tagged[4 + side_information : 12 + side_information] = b"Xing\0\0\0\1"
    tagged[12 + side_information : 16 + side_information] = len(frames).to_bytes(4)
    return b"".join([tagged, *frames])


def _size(header: bytes, rate: int) -> int:
    """Return the bytes in the layer III frame that has this header, or 0 if it is none."""
    if len(header) < 4 or header[0] != 0xFF or header[1] & 0xE6 != 0xE2:
        return 0
    first_version = rate >= _MPEG_1_RATE
    bits = 1000 * _KILOBITS[first_version][header[2] >> 4]
    return bits and (144 if first_version else 72) * bits // rate + (header[2] >> 1 & 1)


def _frames(content: bytes, rate: int) -> Iterator[bytes]:
    """Yield the frames, without the ID3 tags before and between them."""
    at = 0
    while at < len(content):
        head = content[at : at + 10]
        if size := _size(head, rate):
            yield content[at : at + size]
        elif head.startswith(b"ID3"):  # its length has seven bits in each byte
            size = 10 + sum(byte << 7 * n for n, byte in enumerate(reversed(head[6:])))
        elif head.startswith(b"TAG"):
            size = 128
        elif not any(head):
            size = len(content) - at - len(content[at:].lstrip(b"\0"))
        else:
            return
        at += size
