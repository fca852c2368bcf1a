"""The verdict says no more than the controls can."""

from dataclasses import replace

import pandas as pd
import pytest
from places import V1

from aadkit import Results
from aadkit.report.verdict import notes_on, verdict_on

OLD = Results.load(V1 / "results")
LEAK = {"level": "warning", "kind": "shared audio", "finding": "It <leaks>."}
OPEN = {"level": "note", "kind": "inconclusive", "finding": "Its band is wide."}
NOTE = {"level": "note", "kind": "shared speakers", "finding": "The voices are known."}


def finding(*rows, **tables):
    return replace(OLD, tables=OLD.tables | {"findings": pd.DataFrame([*rows, NOTE]), **tables})


@pytest.mark.parametrize(
    ("results", "tone", "trust"),
    [
        (finding(), "clear", "No leak found"),
        (finding(controls=pd.DataFrame()), "unchecked", "The controls were not run, but the"),
        (finding(OPEN), "unchecked", "Inconclusive: 1 control"),
        (finding(LEAK, OPEN), "doubt", "Read with care: 1 warning. Inconclusive"),
    ],
)
def test_no_leak_is_found_only_where_one_could_have_been(results, tone, trust):
    verdict = verdict_on(results)
    assert verdict.tone == tone and verdict.trust.startswith(trust)
    assert ("No leak" in results._repr_html_()) == (tone == "clear")


def test_doubts_are_in_the_verdict_and_notes_follow_it():
    results = finding(LEAK, OPEN)
    assert verdict_on(results).reasons == [("Warning", "It <leaks>."), ("", "Its band is wide.")]
    assert notes_on(results) == [*OLD.design.notes, NOTE["finding"]]
    assert "It &lt;leaks&gt;." in results._repr_html_()


def test_the_terminal_gives_the_verdict_and_leaves_long_tables_to_the_page(cli, tmp_path):
    finding(OPEN).save(tmp_path)
    printed, page = cli("report", tmp_path), (tmp_path / "report.html").read_text(encoding="utf-8")
    assert all("Inconclusive" in text and "No leak" not in text for text in (printed, page))
    assert "Accuracy %" in printed and "worst first" in page and "worst first" not in printed
