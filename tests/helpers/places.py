"""Where the tests find the repository and their fixtures."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
V1, V2 = (ROOT / "tests" / "fixtures" / version for version in ("v1", "v2"))
