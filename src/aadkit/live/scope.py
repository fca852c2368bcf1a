"""How far Lab Streaming Layer reaches: this machine, the network, or what the user configured."""

import os
from dataclasses import dataclass
from pathlib import Path

from aadkit.core.errors import InputError

_VARIABLE = "LSLAPICFG"
_FILES = ("lsl_api.cfg", "~/lsl_api/lsl_api.cfg", "/etc/lsl_api/lsl_api.cfg")  # in liblsl's order

# Searches go to the loopback address alone, and outlets hear none that is broadcast. Only one
# outlet gets a search that is sent to the shared port, so KnownPeers asks each on its own port.
_THIS_MACHINE = """\
[ports]
IPv6 = disable

[multicast]
ResolveScope = machine
MachineAddresses = {127.0.0.1}
ListenAddress = 127.0.0.1

[lab]
KnownPeers = {127.0.0.1}

[log]
level = -1
"""


@dataclass(frozen=True)
class Scope:
    """How far LSL reaches in this process.

    Attributes
    ----------
    network
        Whether it reaches the local network, or None where the user's own file decides.
    words
        A sentence that tells the user what is in force.
    configuration
        What liblsl is to be given, if anything.
    """

    network: bool | None
    words: str
    configuration: str = ""


def scope_for(network: bool) -> Scope:
    """Work out the scope. A user's own file comes first, since a lab's programs rely on it."""
    if own := _own_file():
        return Scope(None, f"LSL follows your configuration in {own}, with or without --network.")
    if network:
        return Scope(
            True, "LSL is open to the local network (--network): anyone there can read it."
        )
    words = "LSL is kept to this machine. To reach another one, start with --network."
    return Scope(False, words, _THIS_MACHINE)


def _own_file() -> Path | None:
    named = os.environ.get(_VARIABLE)
    if named and not _is_readable(named):
        raise InputError(
            f"{_VARIABLE} names {named}, which is no file that can be read. Correct the variable, "
            "or unset it."
        )
    found = named or next(filter(_is_readable, map(os.path.expanduser, _FILES)), None)
    return Path(found).absolute() if found else None


def _is_readable(name: str) -> bool:
    return os.access(name, os.R_OK) and Path(name).is_file()
