"""Non-negative matrix factorisation, by coordinate descent (Cichocki and Phan's HALS)."""

from typing import Any, ClassVar

import numpy as np
from scipy.sparse import csr_array

from factorloom._poi.models.baselines.slotted import MatrixModel, Scorer
from factorloom._runtime.kernel import bare_kernel
from factorloom._storage import Contents


class Nmf(MatrixModel):
    """Minimises ‖X − U Vᵀ‖² + l2 (‖U‖² + ‖V‖²), with X a one for each visited place."""

    defaults: ClassVar[dict[str, Any]] = {"n_factors": 32, "l2": 3.0, "epochs": 30}
    per_slot_defaults: ClassVar[dict[str, Any]] = {"n_factors": 16, "l2": 1.0}
    grid: ClassVar[dict[str, tuple[Any, ...]]] = {
        "n_factors": (1, 2, 4, 8, 16, 32, 64, 128),
        "l2": (0.1, 0.3, 1.0, 3.0, 6.0, 10.0),
    }

    def train(self, visited: csr_array, seed: int) -> Contents:
        users, places = _in_use(visited)
        matrix, rank = visited[users][:, places], self.settings["n_factors"]
        sides = matrix, matrix.T.tocsr()
        # Each component starts as the places of a few users, and is shrunk only once it has taken shape.
        groups = np.random.default_rng(seed).permutation(len(users))[:, None] % rank == np.arange(
            rank
        )
        factors = [groups.astype(np.float32), np.zeros((len(places), rank), np.float32)]
        for epoch in range(self.settings["epochs"]):
            l2 = np.float32(
                self.settings["l2"] * min(1, 3 * epoch / self.settings["epochs"]) + 1e-6
            )
            for side in (1, 0):
                other = factors[1 - side]
                _descend(
                    factors[side],
                    sides[side] @ other,
                    other.T @ other + l2 * np.eye(rank, dtype=np.float32),
                )
            _balance(*factors)
        return Contents(arrays={"users": factors[0], "places": factors[1]})

    def scorer(self, visited: csr_array, trained: Contents) -> Scorer:
        rank = self.settings["n_factors"]
        users, places = (np.zeros((size, rank), np.float32) for size in visited.shape)
        for name, factor, rows in zip(
            ("users", "places"), (users, places), _in_use(visited), strict=True
        ):
            factor[rows] = trained.array(name, np.float32, len(rows), rank)
        return lambda asked: users[asked] @ places.T


def _in_use(visited: csr_array) -> tuple[np.ndarray, np.ndarray]:
    return np.flatnonzero(np.diff(visited.indptr)), np.unique(visited.indices)


def _balance(users: np.ndarray, places: np.ndarray) -> None:
    """Give a component's two vectors one length, which keeps their product and lowers the penalty."""
    mine, theirs = (
        np.einsum("ij,ij->j", factor, factor) + np.float32(1e-12) for factor in (users, places)
    )
    scale = (theirs / mine) ** 0.25
    users *= scale
    places /= scale


@bare_kernel
def _descend(factor: np.ndarray, targets: np.ndarray, gram: np.ndarray) -> None:
    """One step on each value of each row x, towards the least ½ xᵀ gram x − targetᵀ x with x ≥ 0."""
    for row in range(len(factor)):
        values = factor[row]
        for component in range(len(values)):
            rest, line = targets[row, component], gram[component]
            for other in range(len(values)):
                rest -= line[other] * values[other]
            value = values[component] + rest / line[component]
            values[component] = value if value > 1e-9 else 0
