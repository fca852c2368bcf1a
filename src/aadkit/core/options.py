"""Validated settings, and the TOML files that hold them."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from aadkit.core.errors import InputError, reading

T = TypeVar("T")


def _split(value: Any) -> Any:
    return re.split(r"\s*[+,]\s*", str(value)) if isinstance(value, str | int) else value


Joined = Annotated[tuple[T, ...], BeforeValidator(_split)]  # may be given as "a+b" or "a,b"


class Options(BaseModel):
    """Immutable settings that refuse unknown names, so that a typo is never ignored."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Mapping[str, Any], source: str = "Settings") -> Self:
        """Validate ``values``, with errors in users' terms."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problems = [_explain(problem, cls) for problem in error.errors()]
            raise InputError(f"{source}: {' '.join(dict.fromkeys(problems))}") from None

    if not TYPE_CHECKING:  # a type checker would take this to allow any attribute

        def __setattr__(self, name: str, value: Any) -> None:
            if not name.startswith("_"):
                raise InputError(
                    f"{type(self).__name__} cannot be changed, so {name} cannot be set. A Model's "
                    "fit returns what it learned; a Tracker's returns self.model_copy(update=...)."
                )
            super().__setattr__(name, value)

    def as_data(self) -> dict[str, Any]:
        """Return the fields as JSON values, for a file."""
        try:
            return self.model_dump(mode="json")
        except ValueError as error:
            raise InputError(
                f"The settings of {type(self).__name__} cannot be stored ({error}). Give it "
                "fields of numbers, text and lists."
            ) from error


def _explain(problem: Mapping[str, Any], options: type[Options]) -> str:
    name = ".".join(str(part) for part in problem["loc"])
    if problem["type"] == "extra_forbidden":
        fields = options.model_fields
        for part in problem["loc"][:-1]:  # the tables that it is in
            fields = getattr(fields[part].annotation, "model_fields", {}) if part in fields else {}
        hint = f"Known: {', '.join(fields)}." if fields else "Leave it out."
        return f"there is no setting {name!r}. {hint}"
    message = problem["msg"].removeprefix("Value error, ")
    return f"{name} = {problem['input']!r}: {message}." if name else f"{message}."


def read_toml(path: Path) -> dict[str, Any]:
    """Read a TOML file."""
    with reading(path, "TOML", 'Write each setting on a line of its own, as in model = "ridge".'):
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))


def merge(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Merge nested tables. Later layers win, and None leaves the earlier value."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            if isinstance(value, Mapping):
                below = merged.get(key)
                merged[key] = merge(below if isinstance(below, Mapping) else {}, value)
            elif value is not None:
                merged[key] = value
    return merged
