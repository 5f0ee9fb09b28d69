"""Exact EASE (Steck 2019), with features as extra users. New items get ridge regression."""

from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse import csr_matrix, diags, vstack

from benchmarks.peers.item_task import ItemTask, Scorer, tuned


def tune(folder: str, grid: dict[str, list[Any]], cold: bool) -> dict[str, Any]:
    return tuned(folder, grid, _ridge if cold else _ease)


def _tf_idf(features: csr_matrix) -> csr_matrix:
    idf = np.log(features.shape[0] / np.maximum(features.getnnz(axis=0), 1))
    weighted = features @ diags(idf)
    norms = np.sqrt(np.maximum(weighted.power(2).sum(axis=1).A1, 1e-12))
    return csr_matrix(diags(1 / norms) @ weighted, dtype="f4")


def _solve(rows: csr_matrix, l2: float, right: np.ndarray) -> np.ndarray:
    """Return (rows rowsᵀ + l2 I)⁻¹ right."""
    gram = (rows @ rows.T).toarray()
    gram[np.diag_indices_from(gram)] += l2
    cholesky = cho_factor(gram, overwrite_a=True, check_finite=False)
    return cho_solve(cholesky, right, check_finite=False)


def _ease(task: ItemTask, l2: float, feature_weight: float) -> Scorer:
    """Solve through the Gram matrix of the rows, since there are fewer rows than items."""
    blocks = [task.train]
    if feature_weight:
        blocks.append(feature_weight * _tf_idf(task.features).T)
    rows = vstack(blocks, "csr", "f4")
    columns = rows.T.tocsr()
    solved = columns @ _solve(rows, l2, np.eye(rows.shape[0], dtype="f4"))
    leverage = np.asarray(columns.multiply(solved).sum(axis=1)).ravel()
    return lambda users: solved[:, users].T * -l2 / (1 - leverage)


def _ridge(task: ItemTask, l2: float) -> Scorer:
    features = _tf_idf(task.features)
    user_features = (task.train @ features).T.toarray()
    weights = _solve(features[task.has_events].T.tocsr(), l2, user_features)
    return lambda users: (features @ weights[:, users]).T
