"""Geo-PFM (Liu, Xiong, Papadimitriou, Fu and Yao 2015), fitted by variational inference.

A visit is Poisson, at the rate (user factors · place factors) × popularity × nearness. Nearness is
a sum over the user's regions. So sums over all cells go through the regions, and no matrix of
users × places is ever held. The exposure of a place to a region is its popularity × its nearness.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from factorloom._poi.data.geography import points_km
from factorloom._poi.features.regions import Regions
from factorloom._poi.models.base import ModelParams
from factorloom._poi.models.baselines.geo import MAX_POPULARITY_POWER, RegionModel
from factorloom._poi.models.baselines.slotted import Scorer, active_users_and_places
from factorloom._recommend.query.sparse import CsrArrays, csr_arrays, shares_of_rows
from factorloom._runtime.kernel import bare_kernel
from factorloom._search import Grid
from factorloom._storage import Contents

_MIN_NEARNESS = 1e-6  # This is also the nearness of a place with no position.


@dataclass(frozen=True)
class GeoPfmParams(ModelParams):
    n_factors: int = 16
    epochs: int = 20
    shape: float = 1.0  # The shape of the factors' gamma prior.
    regions: int = 300
    # Nearness is (reach_km / (reach_km + distance)) ** falloff.
    reach_km: float = 0.3
    falloff: float = 1.0
    popularity: float = 1.0  # The power of a place's visitors.


class GeoPfm(RegionModel):
    """A Poisson factor model in which users favour popular places near their regions."""

    params: GeoPfmParams = GeoPfmParams()
    per_slot_defaults: ClassVar[dict[str, Any]] = {"regions": 100, "n_factors": 8}
    grid: ClassVar[Grid] = {
        "falloff": (0.25, 0.5, 1.0, 1.5, 2.5),
        "shape": (0.1, 0.3, 1.0, 3.0),
        "regions": (30, 100, 300, 1000),
        "reach_km": (0.1, 0.3, 1.0, 3.0),
        "n_factors": (8, 16, 32, 64),
    }

    def train(self, visited: csr_array, seed: int) -> Contents:
        trained = self.fit_regions(visited, self.params.regions, seed).to_contents()
        regions = Regions.from_contents(trained)
        users, places = active_users_and_places(visited)
        user_factors, place_factors = _factorise(
            visited=visited[users][:, places],
            user_regions=self._user_regions(visited, regions)[users],
            exposure=self._exposure(visited, regions, places),
            params=self.params,
            seed=seed,
        )
        trained.arrays["users"] = _expand_with_mean(user_factors, users, visited.shape[0])
        trained.arrays["places"] = _expand_with_mean(place_factors, places, visited.shape[1])
        return trained

    def scorer(self, visited: csr_array, trained: Contents) -> Scorer:
        n_users, n_places = visited.shape
        regions = Regions.from_contents(trained)
        user_regions = self._user_regions(visited, regions)
        exposure = self._exposure(visited, regions, np.arange(n_places))
        user_factors = trained.array("users", np.float32, n_users, self.params.n_factors)
        place_factors = trained.array("places", np.float32, n_places, self.params.n_factors)

        def score(users: np.ndarray) -> np.ndarray:
            return (user_factors[users] @ place_factors.T) * (user_regions[users] @ exposure)

        return score

    def _user_regions(self, visited: csr_array, regions: Regions) -> csr_array:
        """Return the share of each user's places that lies in each region."""
        return shares_of_rows(visited @ regions.memberships(self.visits.place_coordinates))

    def _exposure(self, visited: csr_array, regions: Regions, places: np.ndarray) -> np.ndarray:
        """Return the exposure of these places, as a matrix of regions × places."""
        params = self.params
        points = points_km(self.visits.place_coordinates[places])
        km = cdist(regions.centres, points).astype(np.float32)
        nearness = (1 + km / np.float32(max(params.reach_km, 1e-3))) ** np.float32(-params.falloff)
        del km
        visitors = visited.sum(axis=0)[places] + np.float32(0.1)
        power = np.float32(min(params.popularity, MAX_POPULARITY_POWER))
        appeal = (visitors / visitors.max(initial=1)) ** power
        return np.fmax(nearness, np.float32(_MIN_NEARNESS)) * appeal


def _expand_with_mean(factors: np.ndarray, rows: np.ndarray, n_rows: int) -> np.ndarray:
    """Put factors at these rows of a larger matrix, whose other rows get their mean."""
    mean = factors.mean(axis=0) if len(rows) else 1
    expanded = np.full((n_rows, factors.shape[1]), mean, np.float32)
    expanded[rows] = factors
    return expanded


class _GammaFactors:
    """The posterior of the users' factors, or of the places'."""

    def __init__(self, visited: csr_array, rank: int, random: np.random.Generator) -> None:
        self._visited = csr_arrays(visited)
        self.mean = random.gamma(10, 0.1, (visited.shape[0], rank)).astype(np.float32)
        self.geometric_mean = self.mean.copy()

    def update(self, other: "_GammaFactors", expected: np.ndarray, prior: np.float32) -> None:
        """Refit, given the other side and the visits expected for each unit of these factors."""
        shape = np.full_like(self.mean, prior)
        _share_visits(self._visited, self.geometric_mean, other.geometric_mean, shape)
        rate = prior + expected
        self.mean = shape / rate
        self.geometric_mean = _exp_digamma(shape) / rate


def _factorise(
    visited: csr_array,
    user_regions: csr_array,
    exposure: np.ndarray,
    params: GeoPfmParams,
    seed: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the posterior means of the users' and the places' factors."""
    rank = params.n_factors
    prior = np.float32(max(params.shape, 0.01))
    # Scale the exposure so that factors at their prior mean of 1 explain all the visits.
    n_expected = rank * user_regions.sum(axis=0) @ exposure.sum(axis=1)
    exposure = exposure * np.float32(visited.nnz / max(n_expected, 1e-9))

    random = np.random.default_rng(seed)
    users = _GammaFactors(visited, rank, random)
    places = _GammaFactors(visited.T.tocsr(), rank, random)
    for _ in range(params.epochs):
        users.update(places, user_regions @ (exposure @ places.mean), prior)
        places.update(users, exposure.T @ (user_regions.T @ users.mean), prior)
    return users.mean, places.mean


def _exp_digamma(values: np.ndarray) -> np.ndarray:
    """Return exp(digamma(values)) to one part in a thousand, far faster than SciPy does.

    It takes two steps of digamma's recurrence, and then uses its asymptotic series.
    """
    series = values + 1.5 + 1 / (24 * (values + 1.5))
    return series * np.exp(np.maximum(-1 / values - 1 / (values + 1), -20))


@bare_kernel
def _share_visits(
    visited: CsrArrays, row_factors: np.ndarray, column_factors: np.ndarray, shapes: np.ndarray
) -> None:
    """Share each visit among the components by the product of its factors, and add to `shapes`."""
    starts, columns, _ = visited
    for row in range(len(row_factors)):
        left, shape = row_factors[row], shapes[row]
        for column in columns[starts[row] : starts[row + 1]]:
            right = column_factors[column]
            total = np.float32(1e-30)
            for component in range(len(left)):
                total += left[component] * right[component]
            for component in range(len(left)):
                shape[component] += left[component] * right[component] / total
