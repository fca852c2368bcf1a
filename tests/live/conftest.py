import os

import pytest
from loopback import LSL


@pytest.fixture(scope="session")
def pylsl(tmp_path_factory):
    """liblsl broadcasts unless it is told otherwise before it loads, so the setting stays."""
    config = tmp_path_factory.mktemp("lsl") / "loopback.cfg"
    config.write_text(LSL)
    os.environ["LSLAPICFG"] = str(config)
    return pytest.importorskip("pylsl")
