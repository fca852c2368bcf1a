"""The figures of docs/results.md, as Markdown tables. A run resumes from OUT_DIR.

Run: python benchmarks/real_recordings.py DATA_DIR OUT_DIR [PART]...

DATA_DIR holds dtu/trials.csv, dtu/segments.csv and scores/. The parts are listed at the end.
The variable JOBS sets how many folds run at once; 2 by default.
"""

import os
import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import aadkit
from aadkit.evaluation.measures import statistics, summaries
from aadkit.evaluation.measures.metrics import calibration
from aadkit.trackers.selection import make_tracker
from aadkit.workflows.track import track_table

TRACKERS = ["window", "persistence", "ema", "hmm", "sgad", "default"]
PUBLISHED = "escnet:published=true"
NETWORKS = ["escnet", "aadnet", "lstm", "multiband", "cnnt", "attn-gru"]
DEVELOPMENT = ["S01", "S05", "S09", "S13", "S17"]  # the listeners on whom defaults were chosen
MONTAGES = {
    64: "",
    16: "Fp1 Fp2 F7 F3 Fz F4 F8 T7 C3 Cz C4 T8 P3 P4 O1 O2",
    8: "Fz Cz FC5 FC6 T7 T8 P9 P10",
}
EARS = "FT7 T7 TP7 P9 FT8 T8 TP8 P10"


def spread(values: object) -> str:
    """A mean in percent, ± the half width of its 95 % interval over listeners."""
    values = 100 * np.asarray(values, float)
    return f"{values.mean():.1f} ± {statistics.confidence_interval(values)[1] - values.mean():.1f}"


def show(title: str, table: pd.DataFrame) -> None:
    print(f"\n{title}\n")
    for row in [["", *table.columns], ["---"] * (table.shape[1] + 1), *table.itertuples()]:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def run(study: object, out: Path, **settings: object) -> pd.DataFrame:
    """Accuracy by listener, in columns of (fit, tracker)."""
    results = aadkit.evaluate(study, out, jobs=int(os.environ.get("JOBS", 2)), **settings)
    rows = results.tables["listeners"].merge(results.summary[["method", "fit", "tracker"]])
    return rows.pivot(index="subject", columns=["fit", "tracker"], values="accuracy")


def grid(title: str, accuracy: pd.DataFrame) -> None:
    fits, trackers = (accuracy.columns.unique(level) for level in (0, 1))
    show(title, pd.DataFrame({t: {f: spread(accuracy[f, t]) for f in fits} for t in trackers}))


def contrast(accuracy: pd.DataFrame, *pairs: tuple[tuple[str, str], tuple[str, str]]) -> None:
    for a, b in pairs:
        differences = (accuracy[a] - accuracy[b]).to_numpy()
        p = statistics.paired_test(differences)["p"]
        print(f"{' + '.join(a)} minus {' + '.join(b)}: {spread(differences)}, p = {p:.3f}")


def segments(data: Path, out: Path) -> None:
    study, loao = aadkit.load(data / "dtu/segments.csv"), {"protocol": "loao", "tracker": "window"}
    rows = {}
    for count, names in MONTAGES.items():
        chosen = {**loao, "frontend": {"channels": names.split()}}
        alone = run(study, out / f"segments{count}", model=["ridge", "cca", "default"], **chosen)
        both = alone.join(run(study, out / f"borrowed{count}", borrow=True, **chosen))
        rows[f"{count} electrodes"] = {fit: spread(both[fit, "window"]) for fit, _ in both}
        if count == 64:
            print(both.round(3))
            contrast(
                both,
                *[((f, "window"), ("ridge", "window")) for f in ("default", "default borrowed")],
            )
    show("Single windows, unseen audio", pd.DataFrame(rows).T)


def electrodes(data: Path, out: Path) -> None:
    study = aadkit.load(data / "dtu/segments.csv")
    loao = {"protocol": "loao", "tracker": "window", "controls": False}
    ways = {
        "a fixed eight": {"frontend": {"channels": MONTAGES[8].split()}},
        "eight for each listener": {"electrodes": 8},
        "one eight for all": {"electrodes": 8, "same_electrodes": True},
        "eight around the ears": {"frontend": {"channels": EARS.split()}},
    }
    found = {name: run(study, out / name, **loao, **way).iloc[:, 0] for name, way in ways.items()}
    accuracy = pd.DataFrame(found)
    groups = {"All nine": accuracy, "The four unseen": accuracy.drop(DEVELOPMENT)}
    show("Electrodes", pd.DataFrame({name: rows.apply(spread) for name, rows in groups.items()}))
    curve = aadkit.Results.load(out / "eight for each listener").table("electrode_curve")
    show("By their number", curve.groupby("electrodes")["accuracy"].apply(spread).to_frame().T)


def nulls(data: Path, out: Path) -> None:
    """How often the tests reject once labels and conditions are drawn by lot."""
    trials, listeners, conditions = list(aadkit.load(data / "dtu/segments.csv")), [], []
    settings = {"model": "ridge", "tracker": ["window", "hmm:calibrate=true"], "protocol": "loao"}
    settings |= {"controls": False, "frontend": {"channels": MONTAGES[8].split()}}
    for seed in range(40):
        rng = np.random.default_rng(seed)
        drawn = [
            replace(t, attended=int(rng.integers(2)), condition=rng.choice(list("abc")).item())
            for t in trials
        ]
        results = aadkit.evaluate(drawn, out / f"nulls/{seed}", **settings)
        known = results.table("windows").groupby(["method", "subject"]).size().rename("windows")
        listeners.append(results.table("listeners").join(known, on=["method", "subject"]))
        conditions.append(results.table("condition_tests"))
    each, pairs = (pd.concat(rows).set_index("method") for rows in (listeners, conditions))
    right = (each["accuracy"] * each["windows"]).round()
    binomial = pd.Series(stats.binom.sf(right - 1, each["windows"], 0.5), each.index)
    tests = {"a listener": each["p"], "the same, binomial": binomial, "conditions": pairs["p"]}
    rejected = {
        f"{k} (n = {len(p) // 2})": (p <= 0.05).groupby("method").mean() for k, p in tests.items()
    }
    show("Percent rejected at 5 %", (100 * pd.DataFrame(rejected)).round(1))


def minutes(data: Path, out: Path) -> None:
    trials, scores = list(aadkit.load(data / "dtu/segments.csv")), defaultdict(dict)

    def fit(chosen: list[aadkit.Trial], prior: aadkit.Decoder | None = None) -> aadkit.Decoder:
        decoder = aadkit.Decoder(config={"holdout": "protocol" if len(chosen) < 50 else "none"})
        return decoder.fit(chosen, prior=prior, cache=out / "cache")

    for subject, stimulus in sorted({(t.subject, t.stimulus) for t in trials}):
        test = [t for t in trials if (t.subject, t.stimulus) == (subject, stimulus)]
        allowed = [t for t in trials if t.stimulus != stimulus]
        prior = fit([t for t in allowed if t.subject != subject])
        for length in (0, 1, 2, 5):
            own = [t for t in allowed if t.subject == subject][: round(length * 60 / 16)]
            adapting = prior.adapting()
            for trial in own:
                adapting.decode(trial)
            decoders = {"labels and a prior": fit(own, prior) if own else prior}
            decoders |= {"labels alone": fit(own), "a prior, no labels": adapting} if own else {}
            for name, decoder in decoders.items():
                evidence = [decoder.evidence(trial) for trial in test]
                hits = np.concatenate([e.scores.argmax(1) == e.attended for e in evidence])
                scores[name, f"{length} min"].setdefault(subject, []).append(hits.mean())
    cells = {key: spread(np.mean(list(own.values()), axis=1)) for key, own in scores.items()}
    show("Minutes of the listener's EEG", pd.Series(cells).unstack().fillna("–"))


def score_tables(data: Path, out: Path) -> None:
    rows, decided = defaultdict(dict), defaultdict(list)
    for path in sorted((data / "scores").glob("*_test.csv")):
        train = path.with_name(path.name.replace("_test", "_train"))
        for name, given in [*((t, train) for t in TRACKERS), ("default", None)]:
            table, _ = track_table(path, make_tracker(name), given, None, 0)
            column = name if given else f"{name}, no training table"
            rows[column][path.stem[:-5]] = 100 * (table["decoded"] == table["attended"]).mean()
            decided[column].append(table)
    table = pd.DataFrame(rows)
    table.loc["mean"] = table.mean()
    show("Score tables", table.round(1))
    for column in list(decided)[-4:]:
        pooled = pd.concat(decided[column])
        print(column, calibration(summaries.probabilities(pooled), summaries.labels(pooled)))


def _questions(accuracy: pd.DataFrame) -> None:
    ce, crf = (f"{PUBLISHED} {objective}" for objective in ("ce", "crf"))
    contrast(accuracy, *[((crf, t), (ce, t)) for t in ("hmm", "default")])
    contrast(accuracy, *[((f, "sgad"), (f, "default")) for f in (ce, "default")])
    contrast(
        accuracy,
        *[(("default", "default"), b) for b in ((crf, "hmm"), (crf, "default"), (ce, "sgad"))],
    )


def models(data: Path, out: Path) -> None:
    accuracy = run(
        aadkit.load(data / "dtu/trials.csv"),
        out / "models",
        model=["default", "ridge", "cca", PUBLISHED],
        **{"objective": ["ce", "crf"], "tracker": TRACKERS, "folds": 3},
    )
    grid("All listeners", accuracy)
    _questions(accuracy)


def networks(data: Path, out: Path) -> None:
    study = aadkit.load(data / "dtu/segments.csv")
    loao = {"protocol": "loao", "tracker": "window", "controls": False}
    parts = [run(study, out / name, model=name, **loao) for name in ["ridge", *NETWORKS]]
    parts.append(run(study, out / "escnet borrowed", model="escnet", borrow=True, **loao))
    accuracy = pd.concat(parts, axis=1).droplevel(1, axis=1)
    groups = {"All nine": accuracy, "The four unseen": accuracy.drop(DEVELOPMENT)}
    table = {name: {fit: spread(rows[fit]) for fit in rows} for name, rows in groups.items()}
    table["Less ridge"] = {fit: spread(accuracy[fit] - accuracy["ridge"]) for fit in accuracy}
    show("Networks on unseen audio", pd.DataFrame(table))


def windows(data: Path, out: Path) -> None:
    trackers = ["window", "default", "default:lag=2", "default:lag=5", "default:lag=inf"]
    trackers += ["hmm", "hmm:calibrate=true"]
    settings = {"window": [1, 2, 5, 10], "tracker": trackers, "folds": 3, "controls": False}
    grid("Window lengths", run(aadkit.load(data / "dtu/trials.csv"), out / "windows", **settings))


PARTS = {
    part.__name__: part
    for part in (segments, electrodes, nulls, minutes, score_tables, models, networks, windows)
}

if __name__ == "__main__":
    for part in sys.argv[3:] or PARTS:
        PARTS[part](Path(sys.argv[1]), Path(sys.argv[2]))
