"""The ranking metrics that are reported, worked out for each query."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from factorloom._metrics import ranking

CUTOFFS = (5, 10, 15, 20)
LIST_METRICS = ("precision", "recall", "ndcg", "coverage")
RECALL = "recall@10"
NDCG = "ndcg@10"
MRR = "mrr@10"

# The length of the lists in a test of what comes next.
NEXT_LIST_LENGTH = 10

# Maps a metric's name to an array with its value for each query. Coverage has a single number.
Scores = dict[str, Any]

# A JSON object, as `to_dict` returns it and `--json` prints it.
Figures = dict[str, Any]


def list_scores(lists: np.ndarray, hits: np.ndarray, n_true: np.ndarray, n_items: int) -> Scores:
    """Precision, recall, NDCG and coverage at each of CUTOFFS."""
    scores: Scores = {f"precision@{k}": ranking.precision(hits, k) for k in CUTOFFS}
    scores |= {f"recall@{k}": ranking.recall(hits, n_true, k) for k in CUTOFFS}
    scores |= {f"ndcg@{k}": ranking.ndcg(hits, n_true, k) for k in CUTOFFS}
    scores |= {f"coverage@{k}": ranking.coverage(lists, n_items, k) for k in CUTOFFS}
    return scores


def rank_scores(ranks: np.ndarray) -> Scores:
    """Accuracy and reciprocal rank, from the rank of each query's first hit. A miss is infinite."""
    scores: Scores = {f"acc@{k}": (ranks <= k).astype(float) for k in (1, 5, NEXT_LIST_LENGTH)}
    scores[MRR] = 1 / ranks
    return scores


def join_scores(cuts: Sequence[Scores]) -> Scores:
    """Put the queries of several cuts in time end to end. Coverage is averaged over the cuts."""
    joined: Scores = {}
    for metric, first in cuts[0].items():
        values = [scores[metric] for scores in cuts]
        joined[metric] = float(np.mean(values)) if np.ndim(first) == 0 else np.concatenate(values)
    return joined


def metric_label(metric: str) -> str:
    """How a metric is spelled in prose, such as Recall@10 or NDCG@10."""
    return metric.upper() if metric.startswith(("ndcg", "mrr")) else metric.capitalize()
