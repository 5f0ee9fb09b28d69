"""Fitting a CP decomposition."""

import functools
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from factorloom._runtime.memory import require_memory
from factorloom._runtime.messages import progress, warn
from factorloom._runtime.threads import Workers, single_threaded_blas
from factorloom._runtime.vectors import padded_width
from factorloom.errors import InputError, TrainingError
from factorloom.tensor import _solvers
from factorloom.tensor._problem import Problem
from factorloom.tensor._sparse import SparseTensor, checked_indices
from factorloom.tensor._start import svd_start

MOST_FACTORS = 1024
_DEAD = 1e-4  # A component this far below the tensor's own norm has collapsed.
_COPIES = {
    "als": 3,
    "gradient": 6,
    "admm": 9,
}  # Arrays of a factor's size that each solver may hold at once.


@dataclass(frozen=True, eq=False)
class CP:
    """A sum of components, each the outer product of one column from every mode's factor."""

    factors: list[np.ndarray]  # float32, rows × components.
    losses: list[float] = field(
        default_factory=list
    )  # The objective at the start, and after each epoch.
    seconds: list[float] = field(default_factory=list)  # The time of each epoch.

    @property
    def strengths(self) -> np.ndarray:
        """The norm of each component."""
        return np.sqrt(
            np.prod([np.einsum("ij,ij->j", f, f).astype(np.float64) for f in self.factors], axis=0)
        )

    def predict(self, indices: ArrayLike) -> np.ndarray:
        """The value at each row of `indices`."""
        indices, _ = checked_indices(indices, [len(factor) for factor in self.factors])
        rows = (factor[column] for factor, column in zip(self.factors, indices.T, strict=True))
        return functools.reduce(np.multiply, rows).sum(axis=1)


def fit_cp(
    tensor: SparseTensor,
    n_factors: int,
    *,
    l2: float = 0.0,
    graphs: Mapping[int, Any] | None = None,
    solver: str = "als",
    epochs: int = 20,
    decay: float = 0.9,
    start: Sequence[ArrayLike] | None = None,
    random_state: int = 0,
    threads: int | None = None,
) -> CP:
    """Minimise ½ Σ c (R - R̂)² over all cells, plus ½ tr(Fᵀ L F) + ½ l2 ‖F‖² for each mode's factor F.

    `graphs` maps a mode to a symmetric matrix of weights between its rows, whose Laplacian is L. `solver` is `als`,
    `admm` or `gradient`; the last multiplies its step by `decay` after each epoch. `start` gives a first factor for
    each mode, in place of an SVD. A fit that loses all its components raises `TrainingError`, and one that loses most
    of them warns.
    """
    graphs = graphs or {}
    _check(tensor, n_factors, l2, graphs, solver, epochs, decay)
    with single_threaded_blas(), Workers(threads) as workers, np.errstate(all="ignore"):
        factors = (
            svd_start(tensor, n_factors, random_state)
            if start is None
            else _given(start, tensor, n_factors)
        )
        problem = Problem(tensor, graphs, l2, factors, workers)
        del factors
        fitted = solve(problem, solver, epochs, decay)
    check_alive(fitted, tensor)
    return fitted


def solve(problem: Problem, solver: str, epochs: int, decay: float) -> CP:
    """Run a solver from the problem's present factors."""
    sweeps = (
        _solvers.gradient(problem, decay)
        if solver == "gradient"
        else getattr(_solvers, solver)(problem)
    )
    losses, seconds = [], []
    with progress("Factorising", epochs) as advance, np.errstate(all="ignore"):
        losses.append(_finite(problem.measure()))
        for _ in range(epochs):
            began = time.perf_counter()
            try:
                next(sweeps)
            except np.linalg.LinAlgError:
                _finite(math.nan)
            losses.append(_finite(problem.measure()))
            seconds.append(time.perf_counter() - began)
            advance(status=f"loss {losses[-1]:.6g}")
    return CP([mode.factor[:, : mode.rank] for mode in problem.modes], losses, seconds)


def live_components(fitted: CP, tensor: SparseTensor) -> int:
    """How many components have not collapsed to zero."""
    return int((fitted.strengths > _DEAD * np.linalg.norm(tensor.values.astype(np.float64))).sum())


def check_alive(fitted: CP, tensor: SparseTensor) -> None:
    """Refuse a fit with no component left. Warn if most are gone."""
    alive, rank = live_components(fitted, tensor), len(fitted.strengths)
    if not alive:
        raise TrainingError("every component collapsed to zero; lower l2 or the graph weights")
    if alive < rank / 2:
        warn(
            f"{rank - alive} of {rank} components collapsed to zero; lower l2, or use fewer factors"
        )


def bytes_to_fit(shape: Sequence[int], n_factors: int, solver: str) -> int:
    return 4 * _COPIES[solver] * sum(shape) * padded_width(n_factors)


def require_room(shape: Sequence[int], n_factors: int, solver: str) -> None:
    """Refuse a fit whose factors cannot be held."""
    size = bytes_to_fit(shape, n_factors, solver)
    require_memory(
        size, f"a fit with {n_factors:,} factors for {sum(shape):,} rows", "use fewer factors"
    )


def _finite(loss: float) -> float:
    if not math.isfinite(loss):
        raise TrainingError("the fit diverged; scale the values and weights down, or raise l2")
    return loss


def _check(
    tensor: SparseTensor,
    n_factors: int,
    l2: float,
    graphs: Mapping[int, Any],
    solver: str,
    epochs: int,
    decay: float,
) -> None:
    whole = int | np.integer
    needs = {
        "the tensor needs a value that is not zero": tensor.values.any(),
        f"n_factors must be from 1 to {MOST_FACTORS}": isinstance(n_factors, whole)
        and 1 <= n_factors <= MOST_FACTORS,
        "epochs must be a whole number, 0 or more": isinstance(epochs, whole) and epochs >= 0,
        "l2 must be finite and not negative": 0 <= l2 < math.inf,
        "decay must be above 0, and at most 1": 0 < decay <= 1,
        f"solver must be one of {', '.join(_COPIES)}": solver in _COPIES,
        f"graphs must be keyed by mode, 0 to {len(tensor.shape) - 1}": set(graphs)
        <= set(range(len(tensor.shape))),
    }
    for need, met in needs.items():
        if not met:
            raise InputError(need)
    require_room(tensor.shape, n_factors, solver)


def _given(start: Sequence[ArrayLike], tensor: SparseTensor, rank: int) -> list[np.ndarray]:
    factors, shapes = (
        [np.asarray(factor, np.float32) for factor in start],
        [(size, rank) for size in tensor.shape],
    )
    if [factor.shape for factor in factors] != shapes or not all(
        np.isfinite(factor).all() for factor in factors
    ):
        raise InputError(f"start must hold finite factors of the shapes {shapes}")
    return factors
