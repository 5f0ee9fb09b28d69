"""The first Factorloom call of a process, made in a forked child."""

import subprocess
import sys

import pytest

PROGRAM = """
import multiprocessing
import polars as pl

def use_polars():
    pl.DataFrame({{"a": range(100_000)}}).group_by(pl.col("a") % 7).len().sort("a")

def child():
    import factorloom as fl
    import psutil

    rows = {{"user": list("abbc"), "place": list("zxyx"), "hour": [9, 9, 10, 9]}}
    model = fl.Recommender("popular").fit(fl.read_checkins(rows))
    has_helper = bool(psutil.Process().children())
    return model.recommend("a", 9, k=1)["place"][0], has_helper

{before_the_fork}
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(*pool.apply_async(child).get(90))
"""


@pytest.mark.parametrize(
    ("before_the_fork", "needs_helper"),
    [
        ("import factorloom; use_polars()", True),
        ("use_polars()", True),
        ("import factorloom", False),
        ("", False),
    ],
)
def test_it_works_whatever_the_parent_did(before_the_fork, needs_helper):
    program = PROGRAM.format(before_the_fork=before_the_fork)
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, timeout=120
    )
    assert done.stdout.split() == ["x", str(needs_helper)], done.stderr
