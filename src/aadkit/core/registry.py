"""Parts by name: the package's own, those that installed packages add, and a user's imports."""

import re
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import entry_points
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple, TypeVar

from aadkit.core.arguments import refuse
from aadkit.core.errors import InputError, choose
from aadkit.core.options import Options

T = TypeVar("T", bound=Options)
Loader = Callable[[], object]
_IMPORT = re.compile(r"\s*([^\W\d][\w.]*:[^\W\d][\w.]*)\s*(?::(.*))?")


class Found(NamedTuple):
    """A part, with its name (``module:Name`` if it was imported) and the options after that."""

    name: str
    part: Any
    options: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Registry(Mapping[str, Any]):
    """Maps names to parts of one kind, and imports each part when it is first used.

    Installed packages add names through entry points, and cannot replace a built-in one.

    Attributes
    ----------
    kind
        What messages call a part, such as "model".
    group
        The name of the group of entry points.
    built_in
        For each name, the function that imports and returns the part. ``register`` fills it.
    """

    kind: str
    group: str
    built_in: dict[str, Loader] = field(default_factory=dict)

    def register(self, name: str) -> Callable[[Loader], Loader]:
        """Return a decorator for the function that imports and returns a built-in part."""
        return partial(self.built_in.setdefault, name)

    def _installed(self) -> dict[str, str]:
        """Return ``module:attribute`` for each name that an installed package adds."""
        points = entry_points(group=self.group)
        added = {point.name.lower(): f"{point.module}:{point.attr or ''}" for point in points}
        return {name: target for name, target in added.items() if name not in self.built_in}

    def __getitem__(self, name: str) -> Any:
        if name in self.built_in:
            return self.built_in[name]()
        return self._import(self._installed()[name])

    def __contains__(self, name: object) -> bool:
        return name in self.built_in or name in self._installed()

    def __iter__(self) -> Iterator[str]:
        return iter([*self.built_in, *self._installed()])

    def __len__(self) -> int:
        return len(self.built_in) + len(self._installed())

    def name_of(self, kind: type) -> str | None:
        """Return the name under which a class is registered, without importing another package."""
        if kind.__module__.startswith("aadkit."):
            return next((name for name, load in self.built_in.items() if load() is kind), None)
        for name, target in self._installed().items():
            module, _, attribute = target.partition(":")
            if getattr(sys.modules.get(module), attribute, None) is kind:
                return name
        return None

    def find(self, spec: str) -> Found:
        """Read ``name`` or ``module:Name``, either perhaps followed by ``:key=value,...``.

        This imports what ``spec`` says, so give it what a user typed, never what a model file or
        a result folder holds.
        """
        name = spec.partition(":")[0].strip().lower()
        if name not in self and (match := _IMPORT.fullmatch(spec)):
            if (here := str(Path.cwd())) not in sys.path:  # a command does not look there itself
                sys.path.append(here)
            return Found(match[1], self._import(match[1]), _options(spec, match[2] or ""))
        if name not in self and "." in name:
            raise InputError(f"There is no {self.kind} {spec!r}. Write your own as module:Name.")
        return Found(name, choose(self.kind, name, self), _options(spec, spec.partition(":")[2]))

    def class_of(self, given: Any, base: type[T]) -> type[T]:
        """Return the class of a part that is given as itself, as its class or as text."""
        part = self.find(given).part if isinstance(given, str) else given
        return self._checked(given, part, base)

    def _checked(self, given: Any, part: Any, base: type[T]) -> type[T]:
        kind = part if isinstance(part, type) else type(part)
        if not issubclass(kind, base):
            wanted = f"a name such as {next(iter(self.built_in))!r}, or an aadkit.{base.__name__}"
            refuse(self.kind.replace(" ", "_"), given, wanted)
        return kind

    def build(self, given: Any, base: type[T], configured: Mapping[str, Any] | None = None) -> T:
        """Make a part whose settings are its fields, from anything that ``class_of`` takes.

        Options that follow a name win over those that are ``configured`` for that name.
        """
        name, part, options = self.find(given) if isinstance(given, str) else ("", given, {})
        kind = self._checked(given, part, base)
        options = {**(configured or {}).get(name, {}), **options}
        if isinstance(part, base) and not options:
            return part
        own = part.model_dump() if isinstance(part, base) else {}
        return kind.parse(own | options, f"{self.kind.capitalize()} {name or kind.__name__}")

    def label(self, part: Options) -> str:
        """Return such a part's name with its changed settings, as it could be typed."""
        name, changed = self.name_of(type(part)), part.model_dump(exclude_defaults=True)
        options = ",".join(f"{key}={value}" for key, value in changed.items())
        return (name or type(part).__name__) + (f":{options}" if options else "")

    def _import(self, target: str) -> Any:
        try:
            return resolve_name(target)
        except Exception as error:  # importing runs the module, which may raise anything
            raise InputError(
                f"The {self.kind} {target} cannot be imported ({type(error).__name__}: {error}). "
                f"Give module:Name of a module that is installed or in this folder, or one of: "
                f"{', '.join(self)}."
            ) from error


def _options(spec: str, pairs: str) -> dict[str, Any]:
    """Parse ``key=value,...`` pairs. The values stay text, which pydantic converts later."""
    options = {}
    for pair in filter(str.strip, pairs.split(",")):
        match = re.fullmatch(r"\s*([\w-]+)\s*=\s*(\S.*?)\s*", pair)
        if not match:
            raise InputError(f"Cannot read {spec!r}. Write options as name:key=value,key=value.")
        options[match[1].replace("-", "_")] = match[2]
    return options
