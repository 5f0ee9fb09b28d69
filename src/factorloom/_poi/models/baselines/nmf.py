"""Non-negative matrix factorisation, by scikit-learn's coordinate descent."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import csr_array

from factorloom._poi.models.base import ModelParams
from factorloom._poi.models.baselines.slotted import MatrixModel, Scorer, active_users_and_places
from factorloom._search import Grid
from factorloom._storage import Contents


@dataclass(frozen=True)
class NmfParams(ModelParams):
    n_factors: int = 32
    l2: float = 3.0
    epochs: int = 30


class Nmf(MatrixModel):
    """Minimises ‖X − U Vᵀ‖² + l2 (‖U‖² + ‖V‖²), where X has a 1 for each visited place."""

    params: NmfParams = NmfParams()
    per_slot_defaults: ClassVar[dict[str, Any]] = {"n_factors": 16, "l2": 1.0}
    grid: ClassVar[Grid] = {
        "n_factors": (1, 2, 4, 8, 16, 32, 64, 128),
        "l2": (0.1, 0.3, 1.0, 3.0, 6.0, 10.0),
    }

    def train(self, visited: csr_array, seed: int) -> Contents:
        users, places = active_users_and_places(visited)
        user_factors, place_factors = _factorise(visited[users][:, places], self.params, seed)
        return Contents(arrays={"users": user_factors, "places": place_factors})

    def scorer(self, visited: csr_array, trained: Contents) -> Scorer:
        rank = self.params.n_factors
        users, places = active_users_and_places(visited)
        user_factors = np.zeros((visited.shape[0], rank), np.float32)
        user_factors[users] = trained.array("users", np.float32, len(users), rank)
        place_factors = np.zeros((visited.shape[1], rank), np.float32)
        place_factors[places] = trained.array("places", np.float32, len(places), rank)
        return lambda asked: user_factors[asked] @ place_factors.T


def _factorise(matrix: csr_array, params: NmfParams, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the users' and the places' factors."""
    # This import is slow, and a loaded model does not need it.
    from sklearn.decomposition import non_negative_factorization

    n_users, n_places = matrix.shape
    if not matrix.nnz:  # Nobody checked in during this slot.
        empty = np.zeros((0, params.n_factors), np.float32)
        return empty, empty.copy()
    users, places, _ = non_negative_factorization(
        matrix.astype(np.float32),
        n_components=params.n_factors,
        init="random",
        max_iter=params.epochs,
        tol=0,
        # scikit-learn multiplies each penalty by the other side's size.
        alpha_W=params.l2 / n_places,
        alpha_H=params.l2 / n_users,
        random_state=seed % 2**32,
    )
    return np.ascontiguousarray(users), np.ascontiguousarray(places.T)
