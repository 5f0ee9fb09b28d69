import numpy as np
import pytest

from tests.fuzzing.targets import TARGETS, accepts


@pytest.mark.parametrize("name", TARGETS)
def test_any_input_is_accepted_or_refused_with_a_message(name, tmp_path):
    random = np.random.default_rng(0)
    outcomes = {
        accepts(name, random.bytes(random.integers(1, 7)), tmp_path / "input") for _ in range(400)
    }
    assert outcomes == {True, False}
