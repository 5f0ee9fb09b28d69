"""Turning check-ins and settings into an objective for the tensor engine."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from factorloom._poi.data.slots import DAYS, Slots, weekdays
from factorloom._poi.data.visits import Visits
from factorloom._poi.features.graphs import social_graph, spatial_graph, temporal_graph
from factorloom._poi.models.tenmf.params import TenMFParams
from factorloom.tensor import SparseTensor

USER, PLACE, SLOT, WEEKDAY = range(4)  # The tensor's modes.


def count_tensor(visits: Visits, slots: Slots, context: str) -> SparseTensor:
    """Count check-ins by user, place and slot, and by weekday if that is the context."""
    codes = [visits.user, visits.place, slots.of(visits)]
    shape = [visits.n_users, visits.n_places, slots.count]
    if context == "weekday":
        codes.append(weekdays(visits, "the context is the weekday"))
        shape.append(DAYS)
    return SparseTensor.from_events(np.stack(codes).T, shape)


def weighted_tensor(counts: SparseTensor, alpha: float | None) -> SparseTensor:
    """Turn each count r into a target.

    With no alpha the target is r / (1 + r), as in the paper. With one, the target is 1 and its
    confidence is 1 + 2 alpha r / (1 + r).
    """
    share = counts.values / (1 + counts.values)
    if alpha is None:
        return SparseTensor(counts.indices, share, counts.shape)
    return SparseTensor(counts.indices, np.ones_like(share), counts.shape, 1 + 2 * alpha * share)


def penalty_unit(tensor: SparseTensor) -> float:
    """Return what a penalty setting of 1 means in the engine's units.

    It is the root mean square norm of confidence × target, over the active users and places. Chance
    patterns in the tensor grow with it, so one multiple of it suppresses them on any data set.
    """
    targets = tensor.values if tensor.confidence is None else tensor.values * tensor.confidence
    n_users = np.count_nonzero(np.bincount(tensor.indices[:, USER]))
    n_places = np.count_nonzero(np.bincount(tensor.indices[:, PLACE]))
    return math.sqrt(np.square(targets, dtype=np.float64).sum() / (n_users + n_places))


@dataclass(frozen=True, eq=False)
class Objective:
    """The arguments of `fit_cp`, in its own units."""

    tensor: SparseTensor
    l2: float
    graphs: dict[int, csr_array]


class ObjectiveBuilder:
    """Builds objectives for one set of check-ins. The counts and the graphs are made only once."""

    def __init__(self, visits: Visits, params: TenMFParams, threads: int | None) -> None:
        self._visits = visits
        self._params = params
        self._threads = threads
        self._counts: dict[Slots, SparseTensor] = {}

    @cached_property
    def _social(self) -> csr_array:
        return social_graph(self._visits, self._params.friend_share)

    @cached_property
    def _spatial(self) -> csr_array:
        return spatial_graph(
            self._visits.place_coordinates,
            neighbours=self._params.neighbours,
            radius_km=self._params.radius_km,
            threads=self._threads,
        )

    def build(self, slots: Slots, trial: TenMFParams) -> Objective:
        """Build the objective for these slots, with the alpha and the penalties of `trial`."""
        if slots not in self._counts:
            self._counts[slots] = count_tensor(self._visits, slots, self._params.context)
        tensor = weighted_tensor(self._counts[slots], trial.alpha)
        unit = penalty_unit(tensor)
        graphs = {}
        if trial.social and len(self._visits.friends):
            graphs[USER] = _with_mean_degree(self._social, trial.social * unit)
        if trial.spatial:
            graphs[PLACE] = _with_mean_degree(self._spatial, trial.spatial * unit)
        if trial.temporal:
            degree = trial.temporal * unit
            graphs[SLOT] = _with_mean_degree(temporal_graph(slots), degree)
            if len(tensor.shape) > WEEKDAY:
                graphs[WEEKDAY] = _with_mean_degree(temporal_graph(Slots(DAYS)), degree)
        linked_graphs = {mode: graph for mode, graph in graphs.items() if graph.nnz}
        return Objective(tensor, trial.l2 * unit, linked_graphs)


def _with_mean_degree(graph: csr_array, degree: float) -> csr_array:
    """Scale a graph so that the rows that have links have this mean degree."""
    n_linked = np.count_nonzero(np.diff(graph.indptr))
    if not n_linked:
        return graph
    return graph * np.float32(degree * n_linked / graph.data.sum(dtype=np.float64))
