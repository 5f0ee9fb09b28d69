"""LightFM with the WARP loss."""

import os
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from lightfm import LightFM
from scipy.sparse import csr_matrix, diags, hstack, identity

from benchmarks.peers.item_task import ItemTask, Scorer, combinations

_EPOCHS_PER_CHECK = 5
_PATIENCE = 3  # Training stops after this many checks on valid with no gain.


class _Checkpoint(NamedTuple):
    epochs: int
    seconds: float
    scorer: Scorer


def tune(folder: str, grid: dict[str, list[Any]], max_epochs: int) -> dict[str, Any]:
    """Return the settings with the best NDCG on valid, and their test figures.

    `best_recall` has the settings with the best recall on valid, and their figures there.
    """
    valid = ItemTask.load(folder, "valid")
    checks: list[dict[str, Any]] = []
    for settings in combinations(grid):
        ndcgs = []
        for checkpoint in _train(valid, max_epochs, **settings):
            figures = valid.measure(checkpoint.scorer)
            checks.append({"settings": settings | {"epochs": checkpoint.epochs}, **figures})
            ndcgs.append(figures["ndcg"])
            checks_since_best = len(ndcgs) - 1 - np.argmax(ndcgs)
            if checks_since_best >= _PATIENCE:
                break
    best = max(checks, key=lambda check: check["ndcg"])["settings"]
    best_recall = max(checks, key=lambda check: check["recall"])
    return {"settings": best, **fit(folder, best), "best_recall": best_recall}


def fit(folder: str, settings: dict[str, Any]) -> dict[str, float]:
    """Return the seconds spent training on the whole training file, and the test figures."""
    test = ItemTask.load(folder, "test")
    last = list(_train(test, **settings))[-1]
    return {"seconds": last.seconds, **test.measure(last.scorer)}


def _item_features(task: ItemTask, features: str) -> csr_matrix:
    """`features` is ids, features or both. An item's features have weights that sum to 1."""
    n_features = np.maximum(task.features.getnnz(axis=1), 1)
    shares = csr_matrix(diags(1 / n_features) @ task.features, dtype="f4")
    ids = csr_matrix(identity(len(n_features), "f4", "csr")[:, task.has_events])
    blocks = {"ids": [ids], "features": [shares], "both": [ids, shares]}[features]
    return hstack(blocks, "csr", "f4")


def _train(
    task: ItemTask, epochs: int, factors: int, l2: float, features: str
) -> Iterator[_Checkpoint]:
    item_features = _item_features(task, features)
    model = LightFM(factors, loss="warp", item_alpha=l2, user_alpha=l2, random_state=0)
    # It trains only on items with events, or it would learn that the others are disliked.
    events = task.train[:, task.has_events].tocoo()
    training_features = item_features[task.has_events]

    def scorer(users: np.ndarray) -> np.ndarray:
        biases, vectors = model.get_item_representations(item_features)
        scores = model.user_embeddings[users] @ vectors.T + biases
        return np.where(item_features.getnnz(axis=1) > 0, scores, -1e9)

    seconds = 0.0
    for epochs_done in range(_EPOCHS_PER_CHECK, epochs + 1, _EPOCHS_PER_CHECK):
        began = time.perf_counter()
        model.fit_partial(
            events,
            item_features=training_features,
            epochs=_EPOCHS_PER_CHECK,
            num_threads=int(os.environ["OMP_NUM_THREADS"]),
        )
        seconds += time.perf_counter() - began
        yield _Checkpoint(epochs_done, seconds, scorer)
