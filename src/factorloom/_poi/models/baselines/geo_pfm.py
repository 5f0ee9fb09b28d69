"""Geo-PFM (Liu, Xiong, Papadimitriou, Fu and Yao 2015), by variational inference.

A visit is Poisson, at the rate (user factors · place factors) × popularity × nearness. Nearness is a sum over the
user's regions, so the sums over all cells go through the regions and nothing of users × places is held.
"""

from typing import Any, ClassVar

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from factorloom._poi.data.geography import points_km
from factorloom._poi.features.regions import Regions
from factorloom._poi.models.baselines.geo import Geo
from factorloom._poi.models.baselines.slotted import Scorer
from factorloom._recommend.query.sparse import Rows, rows_of, shares_of_rows
from factorloom._runtime.kernel import bare_kernel
from factorloom._storage import Contents

_ELSEWHERE = 1e-6  # The least nearness, and that of a place with no position.


class GeoPfm(Geo):
    """Nearness is (`reach_km` / (`reach_km` + distance)) ^ `falloff`. Factors have gamma priors of this `shape`."""

    defaults: ClassVar[dict[str, Any]] = {
        **{"n_factors": 16, "epochs": 20, "shape": 1.0},
        **{"regions": 300, "reach_km": 0.3, "falloff": 1.0, "popularity": 1.0},
    }
    per_slot_defaults: ClassVar[dict[str, Any]] = {"regions": 100, "n_factors": 8}
    grid: ClassVar[dict[str, tuple[Any, ...]]] = {
        "falloff": (0.25, 0.5, 1.0, 1.5, 2.5),
        "shape": (0.1, 0.3, 1.0, 3.0),
        "regions": (30, 100, 300, 1000),
        "reach_km": (0.1, 0.3, 1.0, 3.0),
        "n_factors": (8, 16, 32, 64),
    }

    def train(self, visited: csr_array, seed: int) -> Contents:
        trained, rank = super().train(visited, seed), self.settings["n_factors"]
        used = np.flatnonzero(np.diff(visited.indptr)), np.unique(visited.indices)
        homes, exposure = self._exposure(visited, trained, used[1])
        fitted = _factorise(
            visited[used[0]][:, used[1]], homes[used[0]], exposure, self.settings, seed
        )
        for name, size, rows, factor in zip(
            ("users", "places"), visited.shape, used, fitted, strict=True
        ):
            trained.arrays[name] = np.full(
                (size, rank), factor.mean(axis=0) if len(rows) else 1, np.float32
            )
            trained.arrays[name][rows] = factor
        return trained

    def scorer(self, visited: csr_array, trained: Contents) -> Scorer:
        homes, exposure = self._exposure(visited, trained, np.arange(visited.shape[1]))
        users = trained.array("users", np.float32, visited.shape[0], self.settings["n_factors"])
        places = trained.array("places", np.float32, visited.shape[1], self.settings["n_factors"])
        return lambda asked: (users[asked] @ places.T) * (homes[asked] @ exposure)

    def _exposure(
        self, visited: csr_array, trained: Contents, places: np.ndarray
    ) -> tuple[csr_array, np.ndarray]:
        """Each user's shares of the regions, and popularity × nearness from each region to each of these places."""
        regions, coordinates, settings = (
            Regions.from_contents(trained),
            self.visits.place_coordinates,
            self.settings,
        )
        nearness = cdist(regions.centres, points_km(coordinates[places])).astype(np.float32)
        nearness = (1 + nearness / np.float32(max(settings["reach_km"], 1e-3))) ** np.float32(
            -settings["falloff"]
        )
        visitors = visited.sum(axis=0)[places] + np.float32(0.1)
        appeal = (visitors / visitors.max(initial=1)) ** np.float32(min(settings["popularity"], 4))
        homes = shares_of_rows(visited @ regions.memberships(coordinates))
        return homes, np.fmax(nearness, np.float32(_ELSEWHERE)) * appeal


def _factorise(
    visited: csr_array, homes: csr_array, exposure: np.ndarray, settings: dict[str, Any], seed: int
) -> list[np.ndarray]:
    """The posterior means of the users' and the places' factors."""
    rank, prior, random = (
        settings["n_factors"],
        np.float32(max(settings["shape"], 0.01)),
        np.random.default_rng(seed),
    )
    # Scaled so that factors at their prior mean of 1 explain as many visits as there are.
    exposure = exposure * np.float32(
        visited.nnz / max(rank * homes.sum(axis=0) @ exposure.sum(axis=1), 1e-9)
    )
    means = [random.gamma(10, 0.1, (size, rank)).astype(np.float32) for size in visited.shape]
    typical, sides = [mean.copy() for mean in means], (rows_of(visited), rows_of(visited.T.tocsr()))
    for _ in range(settings["epochs"]):
        for side in (0, 1):
            expected = exposure.T @ (homes.T @ means[0]) if side else homes @ (exposure @ means[1])
            shape, rate = np.full_like(means[side], prior), prior + expected
            _share_visits(sides[side], typical[side], typical[1 - side], shape)
            means[side], typical[side] = shape / rate, _exp_digamma(shape) / rate
    return means


def _exp_digamma(values: np.ndarray) -> np.ndarray:
    """By two steps of digamma's recurrence and then its series: right to a thousandth, and far quicker than SciPy's."""
    series = values + 1.5 + 1 / (24 * (values + 1.5))
    return series * np.exp(np.maximum(-1 / values - 1 / (values + 1), -20))


@bare_kernel
def _share_visits(visited: Rows, own: np.ndarray, others: np.ndarray, shapes: np.ndarray) -> None:
    """Share each visit among the components, in proportion to own × others, and add the shares to `shapes`."""
    starts, columns, _ = visited
    for row in range(len(own)):
        mine, shape = own[row], shapes[row]
        for column in columns[starts[row] : starts[row + 1]]:
            theirs, total = others[column], np.float32(1e-30)
            for component in range(len(mine)):
                total += mine[component] * theirs[component]
            for component in range(len(mine)):
                shape[component] += mine[component] * theirs[component] / total
