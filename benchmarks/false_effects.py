"""How often --compare finds an effect of a column that means nothing.

Run: python benchmarks/false_effects.py [RESULT_DIR]

Listeners' accuracies are drawn at random, or are the real ones of a result folder's first method.
Groups, ages and visits are then dealt by lot.
"""

import sys
from collections.abc import Callable

import numpy as np
import pandas as pd

import aadkit
from aadkit.evaluation.measures.effects import effects

DRAWS = 1000
TESTS = {
    "two groups": ("group", []),
    "two groups, adjusted for age": ("group", ["age"]),
    "age": ("age", []),
    "two visits": ("visit", []),
}
Scores = Callable[[np.random.Generator, pd.DataFrame], np.ndarray]


def rejected(trials: pd.DataFrame, patients: int, scores: Scores) -> list[str]:
    """Return the percentage of draws in which each of the ``TESTS`` has p < 0.05."""
    rng, subjects, found = np.random.default_rng(0), trials["subject"].unique(), []
    for _ in range(DRAWS):
        groups = np.where(rng.permutation(len(subjects)) < patients, "patient", "control")
        ages = rng.integers(20, 80, len(subjects)).astype(str)
        own = pd.DataFrame({"subject": subjects, "group": groups, "age": ages})
        table = trials[["subject", "trial"]].merge(own)
        table["visit"] = table.groupby("subject")["trial"].transform(
            lambda rows: (rng.permutation(len(rows)) % 2).astype(str)
        )
        scored = table[["subject", "trial"]].assign(method="", score=scores(rng, table), weight=1.0)
        found.append(
            [effects(scored, table, [c], others).tests["p"].item() for c, others in TESTS.values()]
        )
    return [f"{100 * share:.1f}" for share in np.mean(np.array(found) < 0.05, axis=0)]


def drawn(spread: float) -> Scores:
    """Make scores whose spread over listeners is so many times as large among patients."""

    def scores(rng: np.random.Generator, table: pd.DataFrame) -> np.ndarray:
        codes, subjects = pd.factorize(table["subject"])
        own = rng.normal(0, 0.04, len(subjects))[codes] * np.where(
            table["group"] == "patient", spread, 1
        )
        return 0.7 + own + rng.normal(0, 0.03, len(table))

    return scores


def grid(listeners: int) -> pd.DataFrame:
    names = [map(str, range(listeners)), map(str, range(4))]
    return pd.MultiIndex.from_product(map(list, names), names=["subject", "trial"]).to_frame(False)


if __name__ == "__main__":
    cases = {
        "simulated, 12 and 12": (grid(24), 12, drawn(1)),
        "simulated, 6 and 18, the 6 three times as variable": (grid(24), 6, drawn(3)),
    }
    for folder in sys.argv[1:]:
        table = aadkit.Results.load(folder).table("trial_scores")
        real = table[table["method"] == table["method"][0]]
        half = real["subject"].nunique() // 2
        cases["real accuracies"] = real, half, lambda *_, real=real: real["accuracy"].to_numpy()
    print(f"| % rejected in {DRAWS} draws | {' | '.join(TESTS)} |\n{'|---' * (len(TESTS) + 1)}|")
    for name, case in cases.items():
        print(f"| {name} | {' | '.join(rejected(*case))} |", flush=True)
