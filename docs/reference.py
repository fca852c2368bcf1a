"""Writes the reference of the commands, the settings and the file formats from the code.

Run: python docs/reference.py

Each of those pages begins with text of its own, and all that follows MARKER is replaced. The pages
are committed, so that they can be read in the repository, and a test fails when one is out of date.
"""

import inspect
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import typer
from numpydoc.docscrape import NumpyDocString
from pydantic import BaseModel

from aadkit import cli
from aadkit.audio.gain_rules import GAIN_RULES
from aadkit.evaluation import design, record, results
from aadkit.export.c import tables
from aadkit.export.onnx import schema
from aadkit.frontend.inputs import Inputs
from aadkit.frontend.settings import FrontendSettings
from aadkit.listening import notes
from aadkit.models import MODELS
from aadkit.models.selection import choose_model
from aadkit.models.settings import TrainingSettings
from aadkit.pipeline import model_file
from aadkit.pipeline.config import Config
from aadkit.pipeline.verdict import Verdict
from aadkit.store import ledger
from aadkit.trackers import TRACKERS
from aadkit.workflows import responses

MARKER = "<!-- docs/reference.py writes the rest of this page from the code. -->\n"
# The other fields of this tracker are what a fit measures.
OPTIONS_OF = {TRACKERS["default"]: ("switch_every", "lag", "nobody")}
SCHEMAS = {
    "The header of a model file": {
        "": model_file.Header,
        "inputs": Inputs,
        "tracker": model_file.StoredTracker,
        "verdict": Verdict,
    },
    "run.json": {
        "": design.Design,
        "trials": design.TrialEntry,
        "fits": design.FitEntry,
        "fits.folds": design.FoldEntry,
    },
    "listening.json": {"": notes.Notes, "assessment": notes.Assessment, "scores": notes.Score},
    "The description of an ONNX export": {
        "": schema.Description,
        **{
            name: getattr(schema, name.title())
            for name in ("scorer", "windows", "latency", "gain", "frontend", "turns", "tracker")
        },
    },
}


def prose(text: str) -> str:
    """Turn a docstring's text into one line of Markdown."""
    return " ".join(text.replace("``", "`").split())


def table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [head, ["---"] * len(head), *rows]
    cells = ([str(cell).replace("|", "\\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def summary(kind: type) -> str:
    parsed = NumpyDocString(inspect.getdoc(kind))
    return prose(" ".join(parsed["Summary"] + parsed["Extended Summary"]))


def meanings(kind: type[BaseModel]) -> dict[tuple[str, ...], str]:
    """Return what the docstrings say of each group of fields. Every field must be in one."""
    found, left = {}, list(OPTIONS_OF.get(kind, kind.model_fields))
    for base in kind.__mro__[: kind.__mro__.index(BaseModel)]:
        for entry in NumpyDocString(inspect.cleandoc(base.__doc__ or ""))["Attributes"]:
            if names := tuple(name for name in entry.name.split(", ") if name in left):
                found[names] = prose(" ".join(entry.desc))
                left = [name for name in left if name not in names]
    if left:
        raise ValueError(f"The docstring of {kind.__name__} does not explain {', '.join(left)}.")
    return found


def code(values: Iterable[object]) -> str:
    return ", ".join(f"`{value}`" for value in values)


def toml(value: object) -> str:
    return re.sub(r"\.0\b", "", json.dumps(value))


def options(kind: type[BaseModel], defaults: Mapping[str, object] | None = None) -> str:
    defaults = defaults or kind().model_dump(mode="json")

    def shown(names: Sequence[str]) -> str:
        values = [defaults[name] for name in names]
        return ", ".join("–" if v in (None, "", [], {}) else f"`{toml(v)}`" for v in values)

    rows = [(code(names), shown(names), text) for names, text in meanings(kind).items()]
    return table(["Setting", "Default", "Meaning"], rows) if rows else "It has no options."


def defaults_of(model: str, published: bool = False) -> dict[str, dict[str, object]]:
    chosen = choose_model(model)
    settings = Config(published=published).learner(chosen, None, 1.0).settings.as_data()
    own = chosen.family.options.parse(settings["options"]).as_data()
    return {"": own, "frontend.": settings["frontend"], "training.": settings["training"]}


def changes(before: Mapping[str, Mapping], after: Mapping[str, Mapping]) -> str:
    return code(
        f"{prefix}{name} = {toml(value)}"
        for prefix, values in after.items()
        for name, value in values.items()
        if value != before[prefix][name]
    )


def settings() -> Iterator[str]:
    usual = defaults_of("default")
    yield from ("## The top level", options(Config))
    yield from ("## `[frontend]`", options(FrontendSettings, usual["frontend."]))
    yield from ("## `[training]`", options(TrainingSettings))
    yield "## `[models]`"
    for name in MODELS.built_in:
        own = defaults_of(name)
        yield from (f"### `[models.{name}]`", options(MODELS[name].options, own[""]))
        if changed := changes(usual | {"": own[""]}, own):
            yield f"This model has other defaults than those above: {changed}."
        if MODELS[name].published:
            yield f"As published, it has {changes(own, defaults_of(name, True))}."
    yield "## `[trackers]`"
    for name in TRACKERS.built_in:
        yield from (f"### `[trackers.{name}]`", summary(TRACKERS[name]), options(TRACKERS[name]))
    yield "## Gain rules"
    for name in GAIN_RULES.built_in:
        rule = GAIN_RULES[name]
        yield from (f"### `--gain-rule {name}`", summary(rule), options(rule))


def commands() -> Iterator[str]:
    group = typer.main.get_command(cli.app)
    for job, functions in cli.JOBS.items():
        yield f"## {job}"
        for name in (function.__name__ for function in functions):
            command = group.commands[name]
            context = command.context_class(command, info_name=name)
            usage = (
                " ".join(command.collect_usage_pieces(context)).replace("{", "").replace("}", "")
            )
            yield from (f"### `aadkit {name}`", f"```text\naadkit {name} {usage}\n```")
            yield from map(prose, command.help.split("\n\n"))
            records = filter(None, (part.get_help_record(context) for part in command.params))
            if rows := [(f"`{flag}`", prose(text).replace("<", "\\<")) for flag, text in records]:
                yield table(["Argument or option", "Meaning"], rows)


def formats() -> Iterator[str]:
    stored = (model_file, results, record, notes, responses, ledger)
    versions = [(module.FORMAT.kind, module.FORMAT.version) for module in stored]
    versions += [("ONNX description", schema.VERSION), ("tables of the C runtime", tables.VERSION)]
    yield from ("## Versions", table(["Format", "This release writes version"], versions))
    for title, parts in SCHEMAS.items():
        yield f"## {title}"
        for key, kind in parts.items():
            yield f"**`{key}`.** {summary(kind)}" if key else summary(kind)
            yield table(["Key", "Meaning"], [(code(k), text) for k, text in meanings(kind).items()])


def pages() -> dict[Path, str]:
    """Return each page as it should be."""
    found = {}
    for part in (commands, settings, formats):
        path = Path(__file__).with_name(f"{part.__name__}.md")
        head = path.read_text(encoding="utf-8").partition(MARKER)[0]
        found[path] = "\n\n".join([head + MARKER.strip(), *part()]) + "\n"
    return found


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
