"""From raw EEG and sound to decisions, gains and steered sound, against stored outputs."""

import numpy as np
import pytest
import references


@pytest.mark.parametrize("case", references.CASES)
def test_outputs_are_those_of_the_reference(case):
    with np.load(references.FILE) as file:
        stored = {key.partition("/")[2]: file[key] for key in file if key.startswith(f"{case}/")}
    found = references.CASES[case]()
    assert found.keys() == stored.keys()
    for name, expected in stored.items():
        size = np.abs(np.nan_to_num(expected)).max()
        np.testing.assert_allclose(found[name], expected, 0, 1e-3 * size, err_msg=name)
