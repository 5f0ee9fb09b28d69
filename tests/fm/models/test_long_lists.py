import subprocess
import sys

import pytest

GROWTH_OF_THE_PEAK = r"""
import re, warnings
import polars as pl
import factorloom as fl
from factorloom._fm.registry import MODELS

def peak():
    return 1000 * int(re.search(r"VmHWM:\s*(\d+)", open("/proc/self/status").read())[1])

def use_every_model(length):
    tags = "|".join(f"tag{number}" for number in range(length))
    table = pl.DataFrame({"y": [0, 1, 0, 1], "ad": list("abab"), "tags": [tags] * 4})
    for name in MODELS:
        model = fl.AutoClassifier(4, model=name, label="y", epochs=1).fit(table)
        model.predict_proba(table)
        model.explain(table)
        model.rank({"ad": "a"}, table.select("tags"))
        model.partial_fit(table).predict(table)

warnings.simplefilter("ignore")
use_every_model(5)  # Loads or compiles the kernels.
before = peak()
use_every_model(5000)
print(peak() - before)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_memory_does_not_grow_with_the_square_of_a_list():
    growth = int(subprocess.check_output([sys.executable, "-c", GROWTH_OF_THE_PEAK]))
    assert growth < 300e6  # A copy of the cell for each of its items would take 780 MB.
