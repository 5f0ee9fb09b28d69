"""Regions: a Dirichlet-process mixture of round Gaussians over the places, fitted by variational inference.

The process is cut off at a given number of regions, and each place weighs only the regions nearest to it.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import cKDTree
from scipy.special import digamma, softmax

from factorloom._poi.data.geography import points_km
from factorloom._storage import Contents

_ROUNDS = 4  # The nearest regions are looked up once in each.
_STEPS = 3
_NEAREST = 6
_CONCENTRATION = 10.0
_PRIOR_VARIANCE = 0.1**2  # In km², and worth one visitor.


@dataclass(frozen=True, eq=False)
class Regions:
    centres: np.ndarray  # Regions × 3, in km from the Earth's centre.
    variances: np.ndarray
    log_weights: np.ndarray

    @classmethod
    def fit(
        cls, coordinates: np.ndarray, visitors: np.ndarray, at_most: int, seed: int
    ) -> "Regions":
        """Each located place counts once for each visitor. Regions that keep almost nobody are dropped."""
        used = (visitors > 0) & ~np.isnan(coordinates).any(axis=1)
        points, visitors = points_km(coordinates[used]), visitors[used].astype(np.float64)
        count = min(max(at_most, 1), len(points))
        if not count:
            return cls(np.zeros((0, 3)), np.zeros(0), np.zeros(0))
        first = np.random.default_rng(seed).choice(
            len(points), count, replace=False, p=visitors / visitors.sum()
        )
        regions = cls(points[first], np.full(count, _PRIOR_VARIANCE), np.zeros(count))
        for _ in range(_ROUNDS):
            near = regions._nearest(points)
            for _ in range(_STEPS):
                sizes, regions = regions._step(points, visitors, near)
            kept = sizes >= min(0.5, sizes.max())
            regions = cls(regions.centres[kept], regions.variances[kept], regions.log_weights[kept])
        return regions

    def __len__(self) -> int:
        return len(self.centres)

    def memberships(self, coordinates: np.ndarray) -> csr_array:
        """Places × regions: the chance that each place belongs to each. A place with no position has none."""
        located = np.flatnonzero(~np.isnan(coordinates).any(axis=1))
        if not len(self) or not len(located):
            return csr_array((len(coordinates), len(self)), dtype=np.float32)
        near = self._nearest(points := points_km(coordinates[located]))
        shares = self._shares(self._squares(points, near), near).astype(np.float32)
        cells = np.broadcast_to(located[:, None], near.shape)[kept := shares > 1e-4], near[kept]
        return csr_array((shares[kept], cells), shape=(len(coordinates), len(self)))

    def _nearest(self, points: np.ndarray) -> np.ndarray:
        return cKDTree(self.centres).query(points, range(1, min(_NEAREST, len(self)) + 1))[1]

    def _squares(self, points: np.ndarray, near: np.ndarray) -> np.ndarray:
        offsets = self.centres[near] - points[:, None]
        return np.einsum("ijk,ijk->ij", offsets, offsets)

    def _shares(self, squares: np.ndarray, near: np.ndarray) -> np.ndarray:
        return softmax(
            (self.log_weights - np.log(self.variances))[near]
            - squares / (2 * self.variances[near]),
            axis=1,
        )

    def _step(
        self, points: np.ndarray, visitors: np.ndarray, near: np.ndarray
    ) -> tuple[np.ndarray, "Regions"]:
        """The visitors that each region has, and the regions that best explain them."""
        squares = self._squares(points, near)
        mass = self._shares(squares, near) * visitors[:, None]

        def total(values: np.ndarray) -> np.ndarray:
            return np.bincount(near.ravel(), values.ravel(), len(self))

        sizes = total(mass) + 1e-9
        centres = (
            np.stack([total(mass * axis[:, None]) for axis in points.T]) + 1e-9 * self.centres.T
        ).T
        centres /= sizes[:, None]
        scatter = np.maximum(
            total(mass * squares) - sizes * np.square(centres - self.centres).sum(axis=1), 0
        )
        return sizes, Regions(
            centres, (scatter / 2 + _PRIOR_VARIANCE) / (sizes + 1), _stick_breaking(sizes)
        )

    def contents(self) -> Contents:
        return Contents(
            arrays={"regions": np.column_stack([self.centres, self.variances, self.log_weights])}
        )

    @classmethod
    def from_contents(cls, contents: Contents) -> "Regions":
        table = contents.array("regions", np.float64, None, 5)
        if (table[:, 3] <= 0).any():
            raise ValueError("a region has no size")
        return cls(table[:, :3], table[:, 3], table[:, 4])


def _stick_breaking(sizes: np.ndarray) -> np.ndarray:
    """The expected log weight of each region, the largest taking its piece of the stick first."""
    order = np.argsort(-sizes, kind="stable")
    taken, left = 1 + sizes[order], _CONCENTRATION + sizes.sum() - np.cumsum(sizes[order])
    passed_on = digamma(left) - digamma(taken + left)
    weights = np.empty(len(sizes))
    weights[order] = digamma(taken) - digamma(taken + left) + np.cumsum(passed_on) - passed_on
    return weights
