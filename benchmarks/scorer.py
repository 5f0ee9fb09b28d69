"""Precision and recall of place lists, from CSV files. It shares no code with the library.

python -m benchmarks.scorer TRAIN TEST LISTS
"""

import sys
from pathlib import Path

import polars as pl

_QUERY = ["user", "hour"]


def score(train: Path, test: Path, lists: Path, k: int = 10) -> dict[str, float]:
    """Average over each hour's users, and then over hours.

    Every test row is a right answer, and a missing list scores 0.
    """
    visited = pl.read_csv(train, infer_schema=False)
    truth = pl.read_csv(test, infer_schema=False)
    listed = pl.read_csv(lists, infer_schema=False)
    truth = truth.select("user", pl.col("hour").cast(int), "place").unique()
    listed = listed.cast({"hour": pl.Int64, "rank": pl.Int64})
    if len(listed.join(visited, on=["user", "place"], how="semi")):
        raise ValueError(f"{lists} offers a user a place that they have visited")
    listed = listed.filter(pl.col("rank") <= k).select(*truth.columns, hit=1).unique()
    if (listed.group_by(_QUERY).len()["len"] > k).any():
        raise ValueError(f"{lists} has over {k} places in the first {k} ranks of a list")
    hits = pl.col("hit").sum()
    answers = truth.join(listed, on=truth.columns, how="left")
    queries = answers.group_by(_QUERY).agg(precision=hits / k, recall=hits / pl.len())
    return queries.drop("user").group_by("hour").mean().drop("hour").mean().row(0, named=True)


if __name__ == "__main__":
    print(score(*map(Path, sys.argv[1:4])))
