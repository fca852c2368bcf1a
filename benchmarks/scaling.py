"""Time and peak memory of whole commands on simulated studies.

Run: python benchmarks/scaling.py OUT_DIR [trials | growth | controls | report | fold | files]...
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

AADKIT = [sys.executable, "-m", "aadkit"]


def simulate(folder: Path, **size: int) -> Path:
    """In a process of its own, because a child's peak memory starts from its parent's."""
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in size.items()]
    subprocess.run([*AADKIT, "simulate", folder, *flags], check=True, capture_output=True)
    return folder / "trials.csv"


def measure(label: str, *arguments: object) -> None:
    start = time.perf_counter()
    command = [*AADKIT, *map(str, arguments)]
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"Failed: {' '.join(command)}")
    print(
        f"{label}: {time.perf_counter() - start:.1f} s, {usage.ru_maxrss / 1024:.0f} MB", flush=True
    )


def trials(out: Path) -> None:
    for count in (6, 60):
        manifest = simulate(out / f"{count} trials", subjects=1, trials=count, duration=30)
        with tempfile.TemporaryDirectory() as results:
            measure(f"{count} trials of 30 s", "evaluate", manifest, "--out", results)


def growth(out: Path) -> None:
    for subjects, duration in [(1, 60), (1, 600), (10, 60)]:
        size = {"subjects": subjects, "trials": 3, "duration": duration}
        manifest = simulate(out / f"{subjects}x{duration}", **size)
        with tempfile.TemporaryDirectory() as results:
            options = [
                "--model",
                "ridge",
                "--model",
                "escnet:published=true",
                "--epochs",
                5,
                "--jobs",
                1,
            ]
            measure(str(size), "evaluate", manifest, "--out", results, *options)


def controls(out: Path) -> None:
    manifest = simulate(out / "usual", subjects=2)
    for model in (["default"], ["ridge"], ["escnet:published=true", "--epochs", 10]):
        for flag in ("--no-controls", "--controls"):
            with tempfile.TemporaryDirectory() as results:
                options = ["--model", *model, flag, "--jobs", 1]
                measure(f"{model[0]} {flag}", "evaluate", manifest, "--out", results, *options)


def report(out: Path) -> None:
    manifest = simulate(out / "many", subjects=13, trials=62, channels=8, rate=64)
    trackers = [word for t in ("window", "ema", "hmm", "default") for word in ("--tracker", t)]
    measure("806 trials", "evaluate", manifest, "--out", out / "report", "--folds", 3, *trackers)
    measure("their report again", "report", out / "report")
    print(f"report.html: {(out / 'report/report.html').stat().st_size / 1e6:.1f} MB")


def fold(out: Path) -> None:
    manifest = simulate(out / "full", subjects=1, trials=5, duration=600, switch_every=300)
    (out / "all.toml").write_text('holdout = "none"\n')
    os.environ["OMP_NUM_THREADS"] = "1"
    for precision in ("float32", "bfloat16"):
        options = [
            "--model",
            "escnet:published=true",
            "--objective",
            "crf",
            "--precision",
            precision,
        ]
        options += ["--config", out / "all.toml", "--out", out / "full.aad"]
        measure(f"5 × 600 s, 50 epochs, {precision}", "fit", manifest, *options)


def files(out: Path) -> None:
    for channels in (8, 64, 256):
        manifest = simulate(out / f"{channels} channels", subjects=1, channels=channels)
        measure(f"{channels} channels", "fit", manifest, "--out", model := out / f"{channels}.aad")
        print(f"  the model file: {model.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (trials, growth, controls, report, fold, files)}
    for name in sys.argv[2:] or parts:
        parts[name](Path(sys.argv[1]))
