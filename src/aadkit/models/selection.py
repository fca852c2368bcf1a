"""Turning what a user gives as a model into a Family.

This is the only module that asks what kind of object a model is.
"""

import ast
import inspect
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from aadkit.core.arguments import refuse
from aadkit.core.errors import InputError
from aadkit.models import MODELS
from aadkit.models.base import Family, not_in_the_file
from aadkit.models.own.model import Model, model_family

# The kinds of users' objects, under the names that files and config tables know them by.
KINDS = ("custom", "regressor", "classifier")
_ACCEPTED = (
    "a name such as 'ridge', an aadkit.Model, a scikit-learn regressor or classifier, or a "
    "torch network or a function that builds one from a shape"
)


@dataclass(frozen=True, eq=False)
class ChosenModel:
    """A model that a user has chosen, before any fit.

    Attributes
    ----------
    name
        The name that files store.
    label
        The name that results show.
    family
        How it is fitted and restored.
    options
        The options that came with it, which override a config's.
    own
        Whether its code is the user's. Such code may change unseen, so no fit of it is reused.
    part, parameters
        Any scikit-learn estimator that it was made from, and the names of that one's parameters.
    """

    name: str
    label: str
    family: Family
    options: Mapping[str, Any] = field(default_factory=dict)
    own: bool = True
    part: Any = None
    parameters: tuple[str, ...] = ()

    @property
    def known_options(self) -> list[str]:
        """The names of all that can be set on it."""
        return [
            *(name for name in self.family.options.model_fields if name != "estimator"),
            *self.parameters,
        ]

    def with_options(self, options: Mapping[str, str]) -> "ChosenModel":
        """Return the same model with these options, as they were typed, in place of its own."""
        merged = {**self.options, **options}
        changed = (
            _of_estimator(self.part, merged) if self.parameters else replace(self, options=merged)
        )
        return replace(changed, name=self.name, label=self.label, own=self.own)


def choose_model(given: Any) -> ChosenModel:
    """Resolve a name or ``module:Name``, either with any options, or a user's own object."""
    if isinstance(given, ChosenModel):
        return given
    if not isinstance(given, str):
        return _of_object(given, {})
    name, part, options = MODELS.find(given)
    label = given.replace(" ", "")
    if name not in MODELS:
        return replace(_of_object(part, options), label=label)
    if isinstance(part, Family):
        return ChosenModel(name, label.lower(), part, options, own=name not in MODELS.built_in)
    choice = replace(_of_object(part, options), name=name, label=label.lower())
    return replace(choice, own=name not in MODELS.built_in)


def stored_model(name: str, given: Any = None) -> ChosenModel:
    """Resolve the model that a file names, without importing anything by that name.

    Parameters
    ----------
    name
        The name in the file.
    given
        The user's own model, which is needed if the file's code is not registered.
    """
    if name in MODELS:
        return choose_model(name)
    if given is None and name in KINDS:
        return ChosenModel(name, name, _own_family(name, None))
    if given is None:
        raise not_in_the_file(f"{name.removeprefix('custom ')}, a class")
    choice = choose_model(given)
    if choice.name != name and name.partition(" ")[0] in KINDS:
        raise InputError(
            f"Its model is a {name}, not {choice.label}. Give the one that was fitted."
        )
    return replace(choice, name=name)


def _own_family(kind: str, part: Any) -> Family:
    """Make a Family of a user's object, or of None where a file may do without the object."""
    if kind == "regressor":
        from aadkit.models.own.regressor import regressor_family

        return regressor_family(part)
    if kind == "classifier":
        from aadkit.models.own.classifier import classifier_family

        return classifier_family(part)
    from aadkit.models.networks.family import own_network_family

    return own_network_family(part)


def _of_object(part: Any, options: Mapping[str, Any]) -> ChosenModel:
    kind = part if isinstance(part, type) else type(part)
    if issubclass(kind, Model):
        changed = {} if part is kind else part.model_dump(exclude_defaults=True)
        shown = ",".join(f"{key}={value}" for key, value in changed.items())
        label = kind.__name__ + (f":{shown}" if shown else "")
        return ChosenModel(
            f"custom {kind.__name__}", label, model_family(kind), {**changed, **options}
        )
    if hasattr(part, "get_params"):
        return _of_estimator(part, options)
    try:
        inspect.signature(part).bind("a shape, or a batch")
    except (TypeError, ValueError):
        refuse("model", part, _ACCEPTED)
    label = getattr(part, "__name__", kind.__name__)
    return ChosenModel("custom", label, _own_family("custom", part), options)


def _of_estimator(part: Any, options: Mapping[str, Any]) -> ChosenModel:
    """Wrap a scikit-learn estimator. Options that are not its parameters go to its Family."""
    from sklearn.base import clone, is_classifier, is_regressor

    from aadkit.models.own.estimators import describe_estimator, explain_errors

    with explain_errors(getattr(part, "__name__", part), "being copied"):
        estimator = clone(part() if isinstance(part, type) else part)
    parameters = {k: _literal(v) for k, v in options.items() if k in estimator.get_params()}
    label = describe_estimator(estimator.set_params(**parameters))
    if not (is_regressor(estimator) or is_classifier(estimator)):
        raise InputError(f"{label} is neither a regressor nor a classifier. End a pipeline in one.")
    name = "regressor" if is_regressor(estimator) else "classifier"
    rest = {key: value for key, value in options.items() if key not in parameters}
    family, known = _own_family(name, estimator), tuple(estimator.get_params())
    return ChosenModel(name, label, family, {**rest, "estimator": label}, True, estimator, known)


def _literal(text: str) -> Any:
    with suppress(ValueError, SyntaxError):
        return ast.literal_eval({"true": "True", "false": "False", "none": "None"}.get(text, text))
    return text
