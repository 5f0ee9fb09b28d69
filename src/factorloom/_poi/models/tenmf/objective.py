"""From check-ins and settings to the tensor engine's objective."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from factorloom._poi.data.slots import DAYS, Slots, weekdays
from factorloom._poi.data.visits import Visits
from factorloom._poi.features.graphs import social_graph, spatial_graph, temporal_graph
from factorloom.tensor import SparseTensor

USER, PLACE, SLOT, WEEKDAY = range(4)


def count_tensor(visits: Visits, slots: Slots, context: str) -> SparseTensor:
    """Check-ins counted by user, place and slot, and by weekday if that is the context."""
    modes = [
        (visits.user, visits.n_users),
        (visits.place, visits.n_places),
        (slots.of(visits), slots.count),
    ]
    if context == "weekday":
        modes.append((weekdays(visits, "the context is the weekday"), DAYS))
    codes, shape = zip(*modes, strict=True)
    return SparseTensor.from_events(np.stack(codes).T, shape)


def weighted_tensor(counts: SparseTensor, alpha: float | None) -> SparseTensor:
    """With no alpha, the paper's values r / (1 + r). With one, ones of confidence 1 + 2 alpha r / (1 + r)."""
    share = counts.values / (1 + counts.values)
    if alpha is None:
        return SparseTensor(counts.indices, share, counts.shape)
    return SparseTensor(counts.indices, np.ones_like(share), counts.shape, 1 + 2 * alpha * share)


def weight_unit(tensor: SparseTensor) -> float:
    """What a weight of 1 stands for: the root mean square of ‖c R‖ over the users and places that have a cell.

    Chance patterns in the tensor grow with it, so the same multiple of it holds them back on any data set.
    """
    targets = tensor.values if tensor.confidence is None else tensor.values * tensor.confidence
    rows = sum(np.count_nonzero(np.bincount(tensor.indices[:, mode])) for mode in (USER, PLACE))
    return math.sqrt(np.square(targets, dtype=np.float64).sum() / rows)


@dataclass(frozen=True, eq=False)
class Objective:
    """The arguments of `fit_cp`, in its own units."""

    tensor: SparseTensor
    l2: float
    graphs: dict[int, csr_array]


class Objectives:
    """Objectives on one set of check-ins. What does not depend on the weights is built once."""

    def __init__(self, visits: Visits, settings: dict[str, Any], threads: int | None) -> None:
        self._visits, self._settings, self._threads = visits, settings, threads
        self._counts: dict[Slots, SparseTensor] = {}

    @cached_property
    def _social(self) -> csr_array:
        return social_graph(self._visits, self._settings["friend_share"])

    @cached_property
    def _spatial(self) -> csr_array:
        coordinates, settings = self._visits.place_coordinates, self._settings
        return spatial_graph(
            coordinates, settings["neighbours"], settings["radius_km"], self._threads
        )

    def of(self, slots: Slots, weights: dict[str, Any]) -> Objective:
        """The objective for these slots, and these values of alpha, l2, social, spatial and temporal."""
        if slots not in self._counts:
            self._counts[slots] = count_tensor(self._visits, slots, self._settings["context"])
        tensor = weighted_tensor(self._counts[slots], weights.get("alpha"))
        unit, graphs = weight_unit(tensor), {}
        if weights.get("social") and len(self._visits.friends):
            graphs[USER] = _scaled(self._social, weights["social"] * unit)
        if weights.get("spatial"):
            graphs[PLACE] = _scaled(self._spatial, weights["spatial"] * unit)
        if weights.get("temporal"):
            graphs[SLOT] = _scaled(temporal_graph(slots), weights["temporal"] * unit)
            if len(tensor.shape) > WEEKDAY:
                graphs[WEEKDAY] = _scaled(temporal_graph(Slots(DAYS)), weights["temporal"] * unit)
        return Objective(
            tensor,
            weights["l2"] * unit,
            {mode: graph for mode, graph in graphs.items() if graph.nnz},
        )


def _scaled(graph: csr_array, degree: float) -> csr_array:
    """The graph, scaled so that its linked rows have this mean degree."""
    linked = np.count_nonzero(np.diff(graph.indptr))
    return (
        graph * np.float32(degree * linked / graph.data.sum(dtype=np.float64)) if linked else graph
    )
