"""A fit that cannot have its memory says so itself."""

import os
import subprocess
import sys

import pytest

CAPPED = """
import resource, numpy as np, pytulpa as pt
resource.setrlimit(resource.RLIMIT_AS, (3 * 2**30, 3 * 2**30))
rows = np.arange(200_000)
try:
    print(pt.tulpa("y ~ factor(g)", {"y": np.sin(rows), "g": rows % 4000}).N)
except pt.InputError as error:
    print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the cap")
def test_a_large_factor_under_a_cap():
    serial = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # each of its threads reserves address space
    run = subprocess.run(
        [sys.executable, "-c", CAPPED], capture_output=True, text=True, check=True, env=serial
    )
    assert "memory" in run.stdout and "(1 | g)" in run.stdout
