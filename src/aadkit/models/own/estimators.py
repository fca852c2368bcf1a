"""Cloning scikit-learn estimators, explaining their errors, and storing them without pickle."""

import json
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np
from sklearn.base import clone

from aadkit.core.attention import Array
from aadkit.core.errors import InputError
from aadkit.core.options import Options
from aadkit.models.base import Unsavable, not_in_the_file
from aadkit.store.arrays import Arrays, nest, unnest


class EstimatorOptions(Options):
    """The options of any scikit-learn model.

    Attributes
    ----------
    estimator
        Its description, by which it is recognised on loading. This text is never run.
    """

    estimator: str = ""


class _NotData(Exception):
    pass


def describe_estimator(estimator: Any) -> str:
    """Return an estimator and its changed parameters on one line. A pipeline lists its steps."""
    if steps := getattr(estimator, "steps", None):
        return " > ".join(describe_estimator(step) for _, step in steps)
    return re.sub(r" at 0x[0-9a-f]+", "", " ".join(repr(estimator).split()))


def seeded_clone(estimator: Any, seed: int) -> Any:
    """Return an unfitted copy, in which ``seed`` fills every random state that was left as None."""
    if estimator is None:
        raise not_in_the_file("a scikit-learn estimator")
    copy = clone(estimator)
    open_states = [k for k, v in copy.get_params().items() if v is None and "random_state" in k]
    return copy.set_params(**dict.fromkeys(open_states, seed))


@contextmanager
def explain_errors(estimator: Any, given: str) -> Iterator[None]:
    """Turn an estimator's ValueError or TypeError into an InputError that names its input.

    ``given`` describes that input. MNE's steps log only warnings within the block.
    """
    mne = sys.modules.get("mne")
    quiet: AbstractContextManager[Any] = mne.use_log_level("warning") if mne else nullcontext()
    try:
        with quiet:
            yield
    except InputError:
        raise
    except (ValueError, TypeError) as error:
        raise InputError(
            f"{describe_estimator(estimator)} fails on {given} "
            f"({' '.join(str(error).split())[:300]}). Check its parameters and the order of its "
            "steps."
        ) from error


def _nested_estimators(estimator: Any) -> dict[str, Any]:
    """Return the estimator and those among its parameters, such as a pipeline's steps, by path."""
    nested = estimator.get_params().items()
    return {"": estimator} | {name: part for name, part in nested if hasattr(part, "get_params")}


def _encode(value: Any, arrays: Arrays) -> Any:
    """Encode a value as JSON. Its arrays are added to ``arrays`` and replaced by their names."""
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "fiub":
        arrays[name := str(len(arrays))] = np.asarray(value)
        return {"array": name}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, tuple):
        return {"tuple": _encode(list(value), arrays)}
    if isinstance(value, dict):
        return {"dict": [_encode([key, item], arrays) for key, item in value.items()]}
    raise _NotData


def _decode(value: Any, arrays: Arrays) -> Any:
    if isinstance(value, list):
        return [_decode(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    if "array" in value:
        array = arrays[value["array"]]
        return array if array.ndim else array[()]
    if "tuple" in value:
        return tuple(_decode(value["tuple"], arrays))
    return dict(_decode(value["dict"], arrays))


def store(fitted: Any, outputs: Callable[[Any], Array]) -> Arrays:
    """Return, as arrays, every attribute that fitting added to an estimator and that is data.

    Other attributes may not matter, as an optimiser does not. So Unsavable is raised only if a
    clone with the stored attributes predicts differently.

    Parameters
    ----------
    fitted
        The fitted estimator.
    outputs
        A function that gives an estimator's predictions for some fixed input.
    """
    arrays: Arrays = {}
    state: dict[str, dict[str, Any]] = {}
    left_out = []
    for path, part in _nested_estimators(fitted).items():
        parameters, state[path] = part.get_params(deep=False), {}
        for name in (name for name in vars(part) if name not in parameters):
            try:
                state[path][name] = _encode(vars(part)[name], arrays)
            except _NotData:
                left_out.append(name)
    text = np.frombuffer(json.dumps(state).encode(), np.uint8)
    stored = {"attributes": text, **nest("values", arrays)}
    try:
        reproduces = np.allclose(outputs(_with_attributes(clone(fitted), stored)), outputs(fitted))
    except Exception:  # an estimator that lacks what it learned may raise anything
        reproduces = False
    if not reproduces:
        raise Unsavable(
            f"{describe_estimator(fitted)} cannot be saved: a model file holds only data, never a "
            f"pickle, and it keeps Python objects ({', '.join(left_out[:6])}). Use it in "
            "`evaluate` or in memory, or choose an estimator that learns only arrays, such as a "
            "linear one."
        )
    return stored


def restore(estimator: Any, options: EstimatorOptions, stored: Arrays) -> Any:
    """Return a clone of the user's estimator with the attributes that ``store`` gave.

    The estimator must match the description in ``options``.
    """
    if estimator is None:
        raise not_in_the_file(f"a scikit-learn estimator, {options.estimator},")
    if describe_estimator(estimator) != options.estimator:
        raise InputError(
            f"It was fitted as {options.estimator}, not {describe_estimator(estimator)}. Give that."
        )
    return _with_attributes(clone(estimator), stored)


def _with_attributes(copy: Any, stored: Arrays) -> Any:
    parts, arrays = _nested_estimators(copy), unnest("values", stored)
    for path, attributes in json.loads(stored["attributes"].tobytes()).items():
        vars(parts[path]).update({k: _decode(v, arrays) for k, v in attributes.items()})
    return copy
