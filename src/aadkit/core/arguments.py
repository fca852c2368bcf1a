"""Checks of what public functions are given. A wrong type is an InputError, like any mistake."""

import reprlib
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from aadkit.core.attention import Array
from aadkit.core.errors import InputError


def refuse(name: str, value: object, takes: str) -> NoReturn:
    """Raise an InputError that says what the argument ``name`` was, and what it ``takes``."""
    plain = value is None or isinstance(value, str | Real)
    shown = reprlib.repr(value) if plain else f"of type {type(value).__name__}"
    if isinstance(value, type):
        shown = f"the class {value.__name__}"
    raise InputError(f"{name} is {shown}. Give {takes}.")


def expect(name: str, value: object, kinds: Any, takes: str) -> None:
    """Refuse a value that is not of one of these kinds."""
    if not isinstance(value, kinds):
        refuse(name, value, takes)


def as_path(name: str, value: str | PathLike[str]) -> Path:
    """Return text or a path as a Path, and refuse anything else."""
    expect(name, value, str | PathLike, "a path, as text or a pathlib.Path")
    return Path(value)


def as_list(name: str, values: Any, takes: str) -> list[Any]:
    """Return the items of a collection as a list. Text and mappings are not taken for one."""
    scalar = getattr(values, "ndim", None) == 0
    if scalar or isinstance(values, (str, bytes, Mapping)) or not isinstance(values, Iterable):
        refuse(name, values, takes)
    return list(values)


def as_names(name: str, values: Iterable[str] | str | None) -> tuple[str, ...]:
    """Return None, one name or several as a tuple of text. A whole number names itself."""
    if values is None or isinstance(values, str | Integral):
        return () if values in (None, "") else (str(values),)
    names = as_list(name, values, "a name, or a list of names")
    for item in names:
        expect(f"An item of {name}", item, str | Real, "names as text")
    return tuple(map(str, names))


def as_numbers(what: str, values: Any) -> Array:
    """Return values as an array of real numbers, or refuse them under the name ``what``."""
    try:
        array = np.asarray(values)
    except (ValueError, TypeError, RuntimeError):
        refuse(what, values, "an array of real numbers, with rows of one length")
    if array.dtype.kind not in "fiu":
        raise InputError(f"{what} has the type {array.dtype}. Give an array of real numbers.")
    return array


def check_rate(name: str, rate: float) -> float:
    """Return a sampling rate as a float, if it is a plausible one."""
    number = rate.item() if isinstance(rate, np.ndarray) and rate.size == 1 else rate
    if not (isinstance(number, Real) and 1 <= float(number) <= 1e6):
        refuse(name, number, "the sampling rate in Hz")
    return float(number)
