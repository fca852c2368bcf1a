"""Talkers from microphones. This module imports nothing heavy, so that help is instant."""

from aadkit.core.registry import Registry

SEPARATORS = Registry("separator", "aadkit.separators")


@SEPARATORS.register("default")
def _default() -> object:
    from aadkit.audio.separation.iva import Iva

    return Iva
