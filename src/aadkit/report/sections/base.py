"""What an analysis declares: the tables that it computes, and its figures and text."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from aadkit.core.study import table_of
from aadkit.evaluation.measures.effects import Effects, effects
from aadkit.evaluation.measures.recorded import from_records
from aadkit.evaluation.measures.tracking import Scored
from aadkit.evaluation.results import Results
from aadkit.plots.readings import has_several_windows, has_switches
from aadkit.report.columns import Shown, show

Compute = Callable[["Tables"], pd.DataFrame]
_OF_SWITCHES = ["steady_accuracy", "switch_f1"]  # without a switch: accuracy again, and zero
# A window's own label changes half a window after a switch, which favours the longer ones.
_IN_TRUE_TIME = {"steady_accuracy": "accuracy_at_decision", "switch_delay": "delay_from_switch"}


class Tables(dict[str, pd.DataFrame]):
    """A study's tables by name. Each is computed when it is first asked for, by another or not."""

    def __init__(self, scored: Scored, computes: Mapping[str, Compute]) -> None:
        self.scored, self.design, self._computes = scored, scored.design, computes
        self.methods = pd.DataFrame(scored.methods)

    @cached_property
    def effects(self) -> Effects:
        """The effects of the columns that are compared, on accuracy."""
        design, trials = self.design, self["trial_scores"]
        scores = trials.rename(columns={"accuracy": "score", "windows": "weight"}).drop(
            columns="fold"
        )
        return effects(
            scores, table_of(t.info for t in design.tested), design.compare, design.adjust
        )

    def __missing__(self, name: str) -> pd.DataFrame:
        self[name] = self._computes[name](self)
        return self[name]

    @cached_property
    def recorded(self) -> dict[str, pd.DataFrame]:
        """The tables that come straight from the runs' records."""
        return from_records(self.scored.folder, self.design)


@dataclass(frozen=True)
class Chart:
    """A figure: the name of its file, how it is drawn, when it can be, and its caption."""

    name: str
    draw: Callable[[Results, Axes | None], Figure]
    supported: Callable[[Results], bool]
    caption: str = ""


@dataclass(frozen=True)
class Table:
    """A table on the page, in LaTeX and under ``--verbose``.

    Attributes
    ----------
    name, title, columns
        The name of its LaTeX file, its title, and the columns that are shown.
    source
        The computed table that it shows; by default the one of its own name.
    rows
        It picks and orders the rows, and blanks what is not to be shown.
    folded
        Whether it is long, so that the page folds it away and the terminal leaves it out.
    """

    name: str
    title: str
    columns: Sequence[str]
    source: str = ""
    rows: Callable[[Results, pd.DataFrame], pd.DataFrame] = lambda results, table: table
    folded: bool = False

    def shown(self, results: Results) -> Shown | None:
        """Format it, or return None if these results have no rows for it."""
        table, columns = results.table(self.source or self.name), self.columns
        if table.empty or (table := self.rows(results, table)).empty:
            return None
        if "switch_delay" in table and not has_switches(results):
            columns = [column for column in columns if column not in _OF_SWITCHES]
        elif "delay_from_switch" in table and has_several_windows(results):
            columns = [_IN_TRUE_TIME.get(c, c) for c in columns if c != "detection_latency"]
        return show(table, columns, self.title, results.names)


@dataclass(frozen=True)
class Text:
    """Paragraphs that depend on the results. A section is not shown for their sake alone."""

    say: Callable[[Results], Sequence[str]]


@dataclass(frozen=True)
class Section:
    """One analysis.

    Attributes
    ----------
    name, heading
        Its anchor and its heading on the page.
    content
        Its figures, tables and text, in their order. Each appears where the results support it.
    computes
        How each of its CSV files is computed, by name. A table without rows is not written.
    method
        It gives the sentences for ``methods.md``, if the section has any table.
    """

    name: str
    heading: str
    content: Sequence[Chart | Table | Text]
    computes: Mapping[str, Compute] = field(default_factory=dict)
    method: Callable[[Results], Iterable[str]] = lambda results: ()


def has(table: str) -> Callable[[Results], bool]:
    """Make a test of whether some results have rows in this table."""
    return lambda results: len(results.table(table)) > 0


def recorded(table: str) -> Compute:
    """Make the computation of a table that comes straight from the records."""
    return lambda tables: tables.recorded[table]


def text(sentences: str, where: Callable[[Results], bool] = lambda results: True) -> Text:
    """Make a fixed paragraph, which stands only ``where`` a test of the results holds."""
    return Text(lambda results: [sentences] if where(results) else [])
