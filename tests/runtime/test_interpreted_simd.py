"""`NUMBA_DISABLE_JIT=1` gives what the compiled kernels give."""

import os
import subprocess
import sys

import numpy as np
import pytest

from tests.runtime import every_kernel


@pytest.fixture(scope="module")
def interpreted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("interpreted")
    command = [sys.executable, "-W", "error::RuntimeWarning", every_kernel.__file__, folder]
    subprocess.run(command, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, check=True, timeout=600)
    return folder


@pytest.mark.parametrize("name", every_kernel.NAMES)
@pytest.mark.slow
def test_a_model_gives_the_same_results_without_compiling(interpreted, tmp_path, name):
    compiled = every_kernel.result_of(name, tmp_path)
    np.testing.assert_allclose(
        np.load(interpreted / f"{name}.npy"), compiled, atol=1e-4 * abs(compiled).max()
    )
