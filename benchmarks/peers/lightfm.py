"""LightFM with the WARP loss."""

import os
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from lightfm import LightFM
from scipy.sparse import csr_matrix, diags, hstack, identity

from benchmarks.peers.item_task import ItemTask, Scorer, combinations

_STRIDE, _PATIENCE = 5, 3  # Epochs between looks at valid, and looks with no gain before stopping.


def tune(folder: str, grid: dict[str, list[Any]], most_epochs: int) -> dict[str, Any]:
    """The test figures of the settings and epochs with the best NDCG on valid; and those with the best recall there."""
    valid, looks = ItemTask.load(folder, "valid"), []
    for settings in combinations(grid):
        own: list[dict[str, Any]] = []
        for epochs, _, scorer in _train(valid, most_epochs, **settings):
            own.append({"settings": settings | {"epochs": epochs}, **valid.measure(scorer)})
            if len(own) - 1 - np.argmax([look["ndcg"] for look in own]) >= _PATIENCE:
                break
        looks += own
    best = max(looks, key=lambda look: look["ndcg"])["settings"]
    return {
        "settings": best,
        **fit(folder, best),
        "best_recall": max(looks, key=lambda look: look["recall"]),
    }


def fit(folder: str, settings: dict[str, Any]) -> dict[str, float]:
    """The seconds spent training on the whole training file, and the test figures."""
    test = ItemTask.load(folder, "test")
    *_, (_, seconds, scorer) = _train(test, **settings)
    return {"seconds": seconds, **test.measure(scorer)}


def _train(
    task: ItemTask, epochs: int, factors: int, l2: float, features: str
) -> Iterator[tuple[int, float, Scorer]]:
    """Only items with events are shown to it, or it would learn that the others are disliked."""
    shares = csr_matrix(
        diags(1 / np.maximum(task.features.getnnz(axis=1), 1)) @ task.features, dtype="f4"
    )
    known = task.train.getnnz(axis=0) > 0
    ids = csr_matrix(identity(len(known), "f4", "csr")[:, known])
    rows = hstack(
        {"ids": [ids], "features": [shares], "both": [ids, shares]}[features], "csr", "f4"
    )
    model = LightFM(factors, loss="warp", item_alpha=l2, user_alpha=l2, random_state=0)
    events, shown, seconds = task.train[:, known].tocoo(), rows[known], 0.0

    def scorer(users: np.ndarray) -> np.ndarray:
        bias, vectors = model.get_item_representations(rows)
        return np.where(
            rows.getnnz(axis=1) > 0, model.user_embeddings[users] @ vectors.T + bias, -1e9
        )

    for done in range(_STRIDE, epochs + 1, _STRIDE):
        began = time.perf_counter()
        model.fit_partial(
            events,
            item_features=shown,
            epochs=_STRIDE,
            num_threads=int(os.environ["OMP_NUM_THREADS"]),
        )
        seconds += time.perf_counter() - began
        yield done, seconds, scorer
