"""Where the tests find the repository and their fixtures."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
V1, V2, RELEASE_0_2, RELEASE_0_3 = (
    ROOT / "tests" / "fixtures" / name for name in ("v1", "v2", "0.2.0", "0.3.0")
)
