"""What a decoder costs on a microcontroller, from its tables and without a compiler."""

from dataclasses import dataclass
from typing import Self

from aadkit.export.c.tables import WORD_BYTES, Tables

# For a Cortex-M33 with gcc -O2 and newlib's libm. benchmarks/firmware.py fails if either is more.
CODE_BYTES, STACK_BYTES = 26_000, 2_500
STATE_BASE_BYTES = 1152 + 160 * 4  # AAD_STATE_BASE_BYTES, with pointers of 32 bits


@dataclass(frozen=True)
class Cost:
    """What the whole decoder needs on a 32-bit processor.

    Attributes
    ----------
    table_bytes, state_bytes
        The exact sizes of the listener's tables, and of the memory that ``aad_init`` takes.
    operations
        The floating-point additions, multiplications and divisions for each second of signal, while
        all talkers speak and no electrode is being interpolated.
    """

    table_bytes: int
    state_bytes: int
    operations: int

    @classmethod
    def of(cls, tables: Tables) -> Self:
        """Add up the cost of all the stages."""
        state_bytes = STATE_BASE_BYTES + array_bytes(tables)
        operations = sum(section.operations for section in tables.values())
        return cls(len(tables.blob()), state_bytes, round(operations))

    @property
    def flash_bytes(self) -> int:
        """The tables, and the runtime's code as it was measured for a Cortex-M33."""
        return self.table_bytes + CODE_BYTES

    @property
    def ram_bytes(self) -> int:
        """The state, and the stack as it was measured for a Cortex-M33."""
        return self.state_bytes + STACK_BYTES

    def __str__(self) -> str:
        return (
            f"Flash: {self.flash_bytes / 1000:,.0f} kB ({self.table_bytes:,} bytes of tables, and "
            f"about {CODE_BYTES / 1000:g} kB of code on a Cortex-M33)\n"
            f"RAM: {self.ram_bytes / 1000:,.0f} kB ({self.state_bytes:,} bytes of state, and up to "
            f"{STACK_BYTES / 1000:g} kB of stack)\n"
            f"Operations: {self.operations / 1e6:,.1f} million a second in float32, from the raw "
            "signals to the gains"
        )


def array_bytes(tables: Tables) -> int:
    """Return the part of the state's size that depends on the listener, not on the processor."""
    return WORD_BYTES * sum(section.state_words for section in tables.values())
