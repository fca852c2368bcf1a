"""Talkers from microphones. This module imports nothing heavy, so that help is instant."""

from aadkit.core.registry import Registry

SEPARATORS = Registry(
    "separator", "aadkit.separators", {"default": "aadkit.audio.separation.iva:Iva"}
)
