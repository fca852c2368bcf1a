"""A listener's tables for the C runtime, as a checked blob and as C source with the same bytes.

The runtime reads them in order (project/src/setup.h), so each ``Section`` must be filled in the
order of its stage's init function. A section also adds up that stage's memory and arithmetic.
"""

import math
import textwrap
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import numpy as np

from aadkit.core.attention import Array
from aadkit.core.errors import InputError

VERSION = 1  # AAD_TABLES_VERSION in project/include/aad.h
WORD_BYTES = 4
_MAGIC = int.from_bytes(b"AADT", "little")
_MAX_TERM = 2**30  # of a fraction, so that the sum of two fits an int32
_C_TYPES = {"i": "int32_t", "u": "uint32_t", "f": "float"}


def as_fraction(value: float) -> Fraction:
    """Return the fraction that a rate or a time stands for, such as 1/5 for 0.2."""
    return Fraction(value).limit_denominator(_MAX_TERM // math.ceil(value))


def channel_crc(names: Sequence[str]) -> int:
    """Return a CRC-32 of channels' names in their order, in any letter case."""
    return zlib.crc32("\0".join(names).casefold().encode())


@dataclass
class Section:
    """One stage's numbers, and what it costs.

    Attributes
    ----------
    fields
        Its 32-bit values by name, in the order in which they are read.
    state_words
        The 32-bit words of memory that it reserves.
    operations
        Its floating-point additions, multiplications and divisions for each second of signal.
    """

    fields: dict[str, Array] = field(default_factory=dict)
    state_words: int = 0
    operations: float = 0.0

    def ints(self, **values: Any) -> None:
        """Add whole numbers, flags, or arrays of them."""
        self.fields |= {name: np.asarray(value).astype("<i4") for name, value in values.items()}

    def floats(self, **values: Any) -> None:
        """Add real numbers or arrays. A complex one becomes pairs, with the real part first."""
        for name, value in values.items():
            parts = np.stack([value.real, value.imag], -1) if np.iscomplexobj(value) else value
            if not (np.abs(parts) < np.finfo(np.float32).max).all():
                raise InputError(f"its {name} do not fit float32. Fit it on EEG in volts or µV.")
            self.fields[name] = np.asarray(parts, "<f4")

    def fractions(self, **values: float) -> None:
        """Add numbers as their numerator and denominator."""
        self.ints(**{name: as_fraction(value).as_integer_ratio() for name, value in values.items()})

    def clock(self, name: str, period: Fraction, phase: float) -> None:
        """Add a clock whose tick n comes at step floor(phase + n × period), for a phase below 1."""
        whole, numerator = divmod(period.numerator, period.denominator)
        remainder = math.floor(phase * period.denominator)
        self.ints(**{name: [whole, period.denominator, numerator, remainder]})

    def running_mean(self, name: str, forget: float, signals: int, columns: int) -> None:
        """Add the running means of some signals, which ``forget`` this share at each update."""
        self.floats(**{f"{name}_forget": forget})
        self.state_words += signals * (1 + columns)


class Tables(dict[str, Section]):
    """The sections by name, in the order in which the runtime reads them."""

    def add(self, name: str) -> Section:
        """Begin the next section, and return it."""
        self[name] = Section()
        return self[name]

    def blob(self) -> bytes:
        """Return the bytes that ``aad_load`` takes."""
        return self._header().tobytes() + self._body()

    def _body(self) -> bytes:
        return b"".join(v.tobytes() for section in self.values() for v in section.fields.values())

    def _header(self) -> Array:
        body = self._body()
        return np.array([_MAGIC, VERSION, len(body) // WORD_BYTES, zlib.crc32(body)], "<u4")

    def c_struct(self, name: str) -> str:
        """Define a constant struct in C, with a member for each field and the bytes of ``blob``."""
        header = Section(
            dict(zip(("magic", "version", "words", "crc"), self._header(), strict=True))
        )
        members: list[str] = []
        values: list[str] = []
        for title, section in {"header": header, **self}.items():
            fields = {key: value for key, value in section.fields.items() if value.size}
            members += ["    struct {", *map(_member, fields, fields.values()), f"    }} {title};"]
            values += [f"    .{title} = {{", *_initialisers(fields), "    },"]
        return "\n".join(["static const struct {", *members, f"}} {name} = {{", *values, "};"])


def _member(name: str, value: Array) -> str:
    length = f"[{' * '.join(map(str, value.shape))}]" if value.ndim else ""
    return f"        {_C_TYPES[value.dtype.kind]} {name}{length};"


def _initialisers(fields: dict[str, Array]) -> Iterator[str]:
    for name, value in fields.items():
        suffix = {"i": "", "u": "u", "f": "f"}[value.dtype.kind]
        numbers = ", ".join(str(number) + suffix for number in value.flat)  # they round-trip
        text = f".{name} = {{{numbers}}}," if value.ndim else f".{name} = {numbers},"
        yield textwrap.fill(text, 100, initial_indent=8 * " ", subsequent_indent=12 * " ")
