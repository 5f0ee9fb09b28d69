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
from factorloom.tensor._problem import Problem
from factorloom.tensor._solvers import start_solver
from factorloom.tensor._sparse import SparseTensor, checked_indices
from factorloom.tensor._start import svd_start

MAX_FACTORS = 1024
_COLLAPSED = 1e-4  # A component has collapsed if its norm is below this share of the tensor's.
# The number of arrays of a factor's size that each solver may hold at once.
_FACTOR_COPIES = {"als": 3, "gradient": 6, "admm": 9}
_DIVERGED = "the fit diverged; scale the values and weights down, or raise l2"


@dataclass(frozen=True, eq=False)
class CP:
    """A sum of components, each the outer product of one column from every mode's factor."""

    factors: list[np.ndarray]  # float32, rows × components.
    losses: list[float] = field(default_factory=list)  # At the start, and after each epoch.
    seconds: list[float] = field(default_factory=list)  # The time that each epoch took.

    @property
    def strengths(self) -> np.ndarray:
        """The norm of each component."""
        squares = [np.einsum("ij,ij->j", factor, factor) for factor in self.factors]
        return np.sqrt(np.prod(squares, axis=0, dtype=np.float64))

    def predict(self, indices: ArrayLike) -> np.ndarray:
        """Return the value at each row of `indices`."""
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
    """Fit a CP decomposition with `n_factors` components.

    It minimises ½ Σ c (R - R̂)² over all cells, plus ½ tr(Fᵀ L F) + ½ l2 ‖F‖² for each mode's
    factor F. Here R is the tensor, R̂ the decomposition, and c each cell's confidence.

    `graphs` maps a mode to a symmetric matrix of weights between its rows, whose Laplacian is L.
    `solver` is `als`, `admm` or `gradient`; the last multiplies its step by `decay` after each
    epoch. `start` gives a first factor for each mode, in place of an SVD. A fit that loses all its
    components raises `TrainingError`, and one that loses most of them warns.
    """
    graphs = graphs or {}
    _check_problem(tensor, n_factors, l2, graphs)
    _check_solver(solver, epochs, decay)
    require_memory_to_fit(tensor.shape, n_factors, solver)
    with single_threaded_blas(), Workers(threads) as workers, np.errstate(all="ignore"):
        if start is None:
            factors = svd_start(tensor, n_factors, random_state)
        else:
            factors = _checked_start(start, tensor, n_factors)
        problem = Problem(tensor, graphs, l2, factors, workers)
        del factors  # The problem has its own copy.
        fitted = solve(problem, solver, epochs, decay)
    _check_components(fitted, tensor)
    return fitted


def solve(problem: Problem, solver: str, epochs: int, decay: float) -> CP:
    """Run a solver from the problem's present factors."""
    sweeps = start_solver(solver, problem, decay)
    seconds = []
    with progress("Factorising", epochs) as advance, np.errstate(all="ignore"):
        losses = [_finite_loss(problem)]
        for _ in range(epochs):
            began = time.perf_counter()
            try:
                next(sweeps)
            except np.linalg.LinAlgError as error:
                raise TrainingError(_DIVERGED) from error
            losses.append(_finite_loss(problem))
            seconds.append(time.perf_counter() - began)
            advance(status=f"loss {losses[-1]:.6g}")
    return CP([mode.factor[:, : mode.rank] for mode in problem.modes], losses, seconds)


def count_live_components(fitted: CP, tensor: SparseTensor) -> int:
    """Count the components that have not collapsed to zero."""
    tensor_norm = np.linalg.norm(tensor.values.astype(np.float64))
    return int((fitted.strengths > _COLLAPSED * tensor_norm).sum())


def bytes_to_fit(shape: Sequence[int], n_factors: int, solver: str) -> int:
    """Estimate the memory that a solver needs for the factors."""
    return 4 * _FACTOR_COPIES[solver] * sum(shape) * padded_width(n_factors)


def require_memory_to_fit(shape: Sequence[int], n_factors: int, solver: str) -> None:
    """Refuse a fit whose factors would not fit in memory."""
    task = f"a fit with {n_factors:,} factors for {sum(shape):,} rows"
    require_memory(bytes_to_fit(shape, n_factors, solver), task, "use fewer factors")


def _finite_loss(problem: Problem) -> float:
    loss = problem.measure()
    if not math.isfinite(loss):
        raise TrainingError(_DIVERGED)
    return loss


def _check_components(fitted: CP, tensor: SparseTensor) -> None:
    """Refuse a fit with no component left, and warn if most are gone."""
    rank = len(fitted.strengths)
    n_alive = count_live_components(fitted, tensor)
    if not n_alive:
        raise TrainingError("every component collapsed to zero; lower l2 or the graph weights")
    if n_alive < rank / 2:
        warn(
            f"{rank - n_alive} of {rank} components collapsed to zero; "
            "lower l2, or use fewer factors"
        )


def _check_problem(
    tensor: SparseTensor, n_factors: int, l2: float, graphs: Mapping[int, Any]
) -> None:
    n_modes = len(tensor.shape)
    if not tensor.values.any():
        raise InputError("the tensor needs a value that is not zero")
    if not (isinstance(n_factors, int | np.integer) and 1 <= n_factors <= MAX_FACTORS):
        raise InputError(f"n_factors must be from 1 to {MAX_FACTORS}")
    if not 0 <= l2 < math.inf:
        raise InputError("l2 must be finite and not negative")
    if not set(graphs) <= set(range(n_modes)):
        raise InputError(f"graphs must be keyed by mode, 0 to {n_modes - 1}")


def _check_solver(solver: str, epochs: int, decay: float) -> None:
    if not (isinstance(epochs, int | np.integer) and epochs >= 0):
        raise InputError("epochs must be a whole number, 0 or more")
    if not 0 < decay <= 1:
        raise InputError("decay must be above 0, and at most 1")
    if solver not in _FACTOR_COPIES:
        raise InputError(f"solver must be one of {', '.join(_FACTOR_COPIES)}")


def _checked_start(start: Sequence[ArrayLike], tensor: SparseTensor, rank: int) -> list[np.ndarray]:
    factors = [np.asarray(factor, np.float32) for factor in start]
    shapes = [(size, rank) for size in tensor.shape]
    has_shapes = [factor.shape for factor in factors] == shapes
    if not has_shapes or not all(np.isfinite(factor).all() for factor in factors):
        raise InputError(f"start must hold finite factors of the shapes {shapes}")
    return factors
