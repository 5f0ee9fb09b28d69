"""Three solvers for one objective.

A solver is a generator that yields after each sweep over the modes. `Problem.measure` must be
called before each sweep, because it renews the pull of the graphs.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from factorloom._runtime.memory import aligned_zeros
from factorloom._runtime.vectors import padded
from factorloom.tensor._problem import Mode, Problem

_JACOBI_STEPS = 4


def start_solver(name: str, problem: Problem, decay: float) -> Iterator[None]:
    if name == "gradient":
        return gradient_descent(problem, decay)
    return {"als": als, "admm": admm}[name](problem)


def als(problem: Problem) -> Iterator[None]:
    """Solve for each row, given the other factors and its neighbours' last values.

    Moving all rows at once cannot raise the objective, because the degree matrix plus the adjacency
    matrix is positive semi-definite.
    """
    while True:
        for mode in problem.modes:
            problem.solve_rows(mode, mode.pull)
        yield


def gradient_descent(problem: Problem, decay: float) -> Iterator[None]:
    """Move each factor down its gradient, by a decaying share of the best step on that line."""
    share = 1.0
    while True:
        for mode in problem.modes:
            _gradient_step(problem, mode, share)
        share *= decay
        yield


def negative_gradient(problem: Problem, mode: Mode) -> np.ndarray:
    """Return minus the gradient of the objective with respect to one factor."""
    return _residuals(problem, mode, mode.factor, mode.pull, targets=True)


def _gradient_step(problem: Problem, mode: Mode, share: float) -> None:
    steepest = negative_gradient(problem, mode)
    # The direction is scaled so that its product with the Hessian stays within float32.
    direction = steepest / max(abs(steepest).max(), np.float32(1e-30))
    descent_rate = np.einsum("ij,ij->", direction, steepest, dtype=np.float64)

    pull = aligned_zeros(*mode.pull.shape)
    problem.run(mode.pull_tasks(direction, pull))
    minus_hessian_product = _residuals(problem, mode, direction, pull, targets=False)
    curvature = -np.einsum("ij,ij->", direction, minus_hessian_product, dtype=np.float64)
    step = np.float32(share * descent_rate / curvature if curvature > 0 else 0)

    def move(start: int, stop: int) -> None:
        mode.factor[start:stop] += step * direction[start:stop]

    problem.update(mode, move)


def _residuals(
    problem: Problem, mode: Mode, factor: np.ndarray, pull: np.ndarray, *, targets: bool
) -> np.ndarray:
    systems = problem.systems(mode, pull)
    out = aligned_zeros(*factor.shape)
    problem.run(
        [partial(systems.residuals, factor, *chunk, out, targets=targets) for chunk in mode.chunks]
    )
    return out


def admm(problem: Problem) -> Iterator[None]:
    """Give each factor that has a graph a copy that carries the graph's term, and join the two.

    A row's ADMM penalty is its degree. The copy's Laplacian system is then so well conditioned that
    each Jacobi step halves its error.
    """
    copies = {mode: padded(mode.factor) for mode in problem.modes if mode.graph}
    duals = {mode: np.zeros_like(mode.factor) for mode in copies}
    while True:
        for mode in problem.modes:
            if mode in copies:
                _admm_step(problem, mode, copies[mode], duals[mode])
            else:
                problem.solve_rows(mode, mode.pull)
        yield


def _admm_step(problem: Problem, mode: Mode, copy: np.ndarray, dual: np.ndarray) -> None:
    """Update the factor, then its copy, then the scaled dual variable, all in place."""
    degrees = mode.degrees[:, None]
    problem.solve_rows(mode, degrees * (copy - dual))
    target = mode.factor + dual
    neighbours = aligned_zeros(*copy.shape)
    for _ in range(_JACOBI_STEPS):
        problem.run(mode.pull_tasks(copy, neighbours))
        np.copyto(copy, target)
        np.divide(neighbours + degrees * target, 2 * degrees, out=copy, where=degrees > 0)
    np.subtract(target, copy, out=dual)
