"""A program that was written against a release keeps working. Never edit a release's file."""

from pathlib import Path

import pytest
from surface import surface

pytestmark = pytest.mark.usefixtures("few_draws")
RELEASES = Path(__file__).parent / "fixtures" / "surfaces"


def test_every_released_name_flag_setting_and_column_is_still_there(tmp_path):
    now = surface(tmp_path)
    lost = {path.stem: set(path.read_text().splitlines()) - now for path in RELEASES.iterdir()}
    assert "0.1.0" in lost and not any(lost.values()), lost
