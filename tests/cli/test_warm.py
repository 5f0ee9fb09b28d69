"""After `factorloom warm`, no model has to compile anything."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.runtime import every_kernel


def kernels_used(arguments, folder):
    """Run Python, and return the cache files of the kernels that it loaded or compiled."""
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        env=os.environ | {"NUMBA_DEBUG_CACHE": "1"},
        capture_output=True,
        text=True,
        timeout=1800,
    )
    assert done.returncode == 0, done.stderr
    return set(re.findall(r"\[cache\] data (?:loaded from|saved to) (.*)", done.stdout))


# `warm` hides the output of the commands that it runs, and with it Numba's log.
WARM = """
import sys
from numba.core import caching
from factorloom._cli.main import run

caching.print = lambda line: print(line, file=sys.__stdout__, flush=True)
sys.argv = ["factorloom", "warm"]
run()
"""

# The shop in `every_kernel` is too small to train a second stage.
ITEM_SECOND_STAGE = """
import factorloom as fl
from factorloom._simulate.items import simulate_shop

events, items, users = simulate_shop(10_000, 300, 400, seed=1)
model = fl.ItemRecommender().fit(events[:-10], items, users)
model.recommend("u1", explain=True)
model.recommend("nobody")
model.recommend("u1", recent=["i3"])
model.update(events[-10:]).recommend_batch()
"""

# Between them, these have every kind of column and of label.
ORDINARY_TABLES = """
import factorloom as fl
from tests.click.tables.listings import FEATURES, listings

table = listings(1500)
rows = table.select(FEATURES)
for model, label in [
    (fl.AutoClassifier(time_budget=1), "grade"),
    (fl.AutoRegressor(loss="poisson", time_budget=1), "calls"),
    (fl.AutoRegressor(time_budget=1), "price"),
]:
    model.fit(rows, table[label]).predict(rows)
    model.predict_row(rows.row(0, named=True))
"""


@pytest.mark.slow
def test_warm_compiles_every_kernel_that_the_models_use_and_leaves_no_file(tmp_path):
    # Comparing the two sets works whatever the cache already holds from other tests.
    warmed = kernels_used(["-c", WARM], tmp_path)
    assert not list(tmp_path.iterdir())
    needed = kernels_used([every_kernel.__file__, tmp_path], tmp_path)
    needed |= kernels_used(["-c", ITEM_SECOND_STAGE], tmp_path)
    needed |= kernels_used(["-c", ORDINARY_TABLES], Path(__file__).parents[2])
    assert any("_items" in path and "ranker" in path for path in needed)
    assert needed - warmed == set()


def test_predicting_imports_neither_scikit_learn_nor_the_compiler(cli, tmp_path):
    rows, model = tmp_path / "rows.csv", tmp_path / "model"
    rows.write_text("clicked,site,price\n" + "1,a,1.5\n0,b,2\n" * 10)
    cli("click", "fit", rows, "--model", "ffm", "-o", model)
    cli("click", "predict", model, rows)  # This fills the cache.
    command = [sys.executable, "-X", "importtime", "-m", "factorloom", "click", "predict"]
    done = subprocess.run([*command, model, rows], capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "factorloom._fm.model" in imported
    assert not imported & {"sklearn", "scipy.linalg", "scipy.sparse", "numba.np.arraymath"}
