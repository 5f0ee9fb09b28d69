"""Regions: a Dirichlet-process mixture of round Gaussians, fitted by variational inference.

The process is truncated at a given number of regions. To keep the fit fast on a large map, a place
can belong only to the few regions nearest to it.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import cKDTree
from scipy.special import digamma, softmax

from factorloom._poi.data.geography import points_km
from factorloom._storage import Contents

_ROUNDS = 4  # Each place's nearest regions are looked up once in each round.
_STEPS_PER_ROUND = 3
_N_NEAREST = 6
_CONCENTRATION = 10.0
_PRIOR_VARIANCE = 0.1**2  # In km². It counts as much as one visitor.
_MIN_MEMBERSHIP = 1e-4


@dataclass(frozen=True, eq=False)
class Regions:
    """The components of the mixture."""

    centres: np.ndarray  # Regions × 3, in km from the Earth's centre.
    variances: np.ndarray
    log_weights: np.ndarray

    @classmethod
    def fit(
        cls, coordinates: np.ndarray, visitors: np.ndarray, max_regions: int, seed: int
    ) -> "Regions":
        """Fit regions to places, each weighted by its visitors. Emptied regions are dropped."""
        used = (visitors > 0) & ~np.isnan(coordinates).any(axis=1)
        points = points_km(coordinates[used])
        visitors = visitors[used].astype(np.float64)
        count = min(max(max_regions, 1), len(points))
        if not count:
            return cls(np.zeros((0, 3)), np.zeros(0), np.zeros(0))

        random = np.random.default_rng(seed)
        chosen = random.choice(len(points), count, replace=False, p=visitors / visitors.sum())
        regions = cls(points[chosen], np.full(count, _PRIOR_VARIANCE), np.zeros(count))
        for _ in range(_ROUNDS):
            nearest = regions._nearest(points)
            for _ in range(_STEPS_PER_ROUND):
                sizes, regions = regions._step(points, visitors, nearest)
            kept = sizes >= min(0.5, sizes.max())
            regions = cls(regions.centres[kept], regions.variances[kept], regions.log_weights[kept])
        return regions

    def __len__(self) -> int:
        return len(self.centres)

    def memberships(self, coordinates: np.ndarray) -> csr_array:
        """Return places × regions probabilities. A place with no position is in no region."""
        shape = (len(coordinates), len(self))
        located = np.flatnonzero(~np.isnan(coordinates).any(axis=1))
        if not len(self) or not len(located):
            return csr_array(shape, dtype=np.float32)
        points = points_km(coordinates[located])
        nearest = self._nearest(points)
        squares = self._squared_distances(points, nearest)
        shares = self._responsibilities(squares, nearest).astype(np.float32)
        places = np.broadcast_to(located[:, None], nearest.shape)
        kept = shares > _MIN_MEMBERSHIP
        return csr_array((shares[kept], (places[kept], nearest[kept])), shape=shape)

    def _nearest(self, points: np.ndarray) -> np.ndarray:
        ranks = range(1, min(_N_NEAREST, len(self)) + 1)
        _, nearest = cKDTree(self.centres).query(points, ranks)
        return nearest

    def _squared_distances(self, points: np.ndarray, nearest: np.ndarray) -> np.ndarray:
        offsets = self.centres[nearest] - points[:, None]
        return np.einsum("ijk,ijk->ij", offsets, offsets)

    def _responsibilities(self, squares: np.ndarray, nearest: np.ndarray) -> np.ndarray:
        log_peaks = self.log_weights - np.log(self.variances)
        return softmax(log_peaks[nearest] - squares / (2 * self.variances[nearest]), axis=1)

    def _step(
        self, points: np.ndarray, visitors: np.ndarray, nearest: np.ndarray
    ) -> tuple[np.ndarray, "Regions"]:
        """Share the visitors among the regions. Return each one's total, and refitted regions."""
        squares = self._squared_distances(points, nearest)
        mass = self._responsibilities(squares, nearest) * visitors[:, None]

        def sum_by_region(values: np.ndarray) -> np.ndarray:
            return np.bincount(nearest.ravel(), values.ravel(), len(self))

        # A tiny mass at its old centre keeps an empty region where it is.
        sizes = sum_by_region(mass) + 1e-9
        moments = np.stack([sum_by_region(mass * axis[:, None]) for axis in points.T])
        centres = (moments + 1e-9 * self.centres.T).T / sizes[:, None]
        squared_shifts = np.square(centres - self.centres).sum(axis=1)
        scatter = np.maximum(sum_by_region(mass * squares) - sizes * squared_shifts, 0)
        variances = (scatter / 2 + _PRIOR_VARIANCE) / (sizes + 1)
        return sizes, Regions(centres, variances, _stick_breaking(sizes))

    def to_contents(self) -> Contents:
        table = np.column_stack([self.centres, self.variances, self.log_weights])
        return Contents(arrays={"regions": table})

    @classmethod
    def from_contents(cls, contents: Contents) -> "Regions":
        table = contents.array("regions", np.float64, None, 5)
        if (table[:, 3] <= 0).any():
            raise ValueError("a region has no size")
        return cls(centres=table[:, :3], variances=table[:, 3], log_weights=table[:, 4])


def _stick_breaking(sizes: np.ndarray) -> np.ndarray:
    """Return the expected log weight of each region. The largest breaks the stick first."""
    order = np.argsort(-sizes, kind="stable")
    taken = 1 + sizes[order]
    left = _CONCENTRATION + sizes.sum() - np.cumsum(sizes[order])
    passed_on = digamma(left) - digamma(taken + left)
    weights = np.empty(len(sizes))
    weights[order] = digamma(taken) - digamma(taken + left) + np.cumsum(passed_on) - passed_on
    return weights
