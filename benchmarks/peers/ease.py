"""Exact EASE (Steck 2019), with a row for each feature under the users' rows; and for new items, ridge regression."""

from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse import csr_matrix, diags, vstack

from benchmarks.peers.item_task import ItemTask, Scorer, tuned


def tune(folder: str, grid: dict[str, list[Any]], cold: bool) -> dict[str, Any]:
    return tuned(folder, grid, _ridge if cold else _ease)


def _tf_idf(features: csr_matrix) -> csr_matrix:
    weighted = features @ diags(np.log(features.shape[0] / np.maximum(features.getnnz(axis=0), 1)))
    return csr_matrix(
        diags(1 / np.sqrt(np.maximum(weighted.power(2).sum(axis=1).A1, 1e-12))) @ weighted,
        dtype="f4",
    )


def _solve(rows: csr_matrix, l2: float, right: np.ndarray) -> np.ndarray:
    """(rows rowsᵀ + l2 I)⁻¹ right."""
    gram = (rows @ rows.T).toarray()
    gram.flat[:: len(gram) + 1] += l2
    return cho_solve(
        cho_factor(gram, overwrite_a=True, check_finite=False), right, check_finite=False
    )


def _ease(task: ItemTask, l2: float, feature_weight: float) -> Scorer:
    """Through the Gram matrix of the rows, which are fewer than the items."""
    rows = vstack(
        [task.train] + [feature_weight * _tf_idf(task.features).T] * bool(feature_weight),
        "csr",
        "f4",
    )
    solved = rows.T.tocsr() @ _solve(rows, l2, np.eye(rows.shape[0], dtype="f4"))
    explained = np.asarray(rows.T.tocsr().multiply(solved).sum(axis=1)).ravel()
    return lambda users: solved[:, users].T * -l2 / (1 - explained)


def _ridge(task: ItemTask, l2: float) -> Scorer:
    features, known = _tf_idf(task.features), task.train.getnnz(axis=0) > 0
    tastes = _solve(features[known].T.tocsr(), l2, (task.train @ features).T.toarray())
    return lambda users: (features @ tastes[:, users]).T
