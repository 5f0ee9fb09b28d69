"""Three ways to lower one objective. Each step of a solver is a sweep over the modes, and `measure` must follow it."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from factorloom._runtime.memory import aligned_zeros
from factorloom._runtime.vectors import padded
from factorloom.tensor._problem import Mode, Problem

_SMOOTHING_STEPS = 4


def als(problem: Problem) -> Iterator[None]:
    """Solve each row given the other factors and its neighbours' last values.

    Moving all rows at once cannot raise the objective, because degrees plus adjacency is positive semi-definite.
    """
    while True:
        for mode in problem.modes:
            problem.solve_rows(mode, mode.pull)
        yield


def gradient(problem: Problem, decay: float) -> Iterator[None]:
    """Step each factor down its gradient: at first to the lowest point on that line, then a decaying share of it."""
    share = 1.0
    while True:
        for mode in problem.modes:
            _descend(problem, mode, share)
        share *= decay
        yield


def downhill(problem: Problem, mode: Mode) -> np.ndarray:
    """Minus the gradient of the objective in one factor."""
    return _residuals(problem, mode, mode.factor, mode.pull, targets=True)


def _descend(problem: Problem, mode: Mode, share: float) -> None:
    steepest = downhill(problem, mode)
    direction = steepest / max(
        abs(steepest).max(), np.float32(1e-30)
    )  # Scaled, to keep its image within float32.
    slope = np.einsum("ij,ij->", direction, steepest, dtype=np.float64)
    pull = aligned_zeros(*mode.pull.shape)
    problem.run(mode.pull_tasks(direction, pull))
    image = _residuals(problem, mode, direction, pull, targets=False)
    curvature = -np.einsum("ij,ij->", direction, image, dtype=np.float64)
    step = np.float32(share * slope / curvature if curvature > 0 else 0)

    def move(start: int, stop: int) -> None:
        mode.factor[start:stop] += step * direction[start:stop]

    problem.update(mode, move)


def _residuals(
    problem: Problem, mode: Mode, factor: np.ndarray, pull: np.ndarray, *, targets: bool
) -> np.ndarray:
    systems, out = problem.systems(mode, pull), aligned_zeros(*factor.shape)
    problem.run(
        [partial(systems.residuals, factor, *piece, out, targets=targets) for piece in mode.pieces]
    )
    return out


def admm(problem: Problem) -> Iterator[None]:
    """Give each factor with a graph a copy that carries the graph term, and draw the two together.

    A row's penalty is its degree. The copy's Laplacian system is then so well conditioned that each Jacobi step halves
    its error.
    """
    copies = {
        mode: (padded(mode.factor), np.zeros_like(mode.factor))
        for mode in problem.modes
        if mode.graph
    }
    while True:
        for mode in problem.modes:
            if mode in copies:
                _admm_step(problem, mode, *copies[mode])
            else:
                problem.solve_rows(mode, mode.pull)
        yield


def _admm_step(problem: Problem, mode: Mode, copy: np.ndarray, dual: np.ndarray) -> None:
    degrees = mode.degrees[:, None]
    problem.solve_rows(mode, degrees * (copy - dual))
    wanted, neighbours = mode.factor + dual, aligned_zeros(*copy.shape)
    for _ in range(_SMOOTHING_STEPS):
        problem.run(mode.pull_tasks(copy, neighbours))
        np.copyto(copy, wanted)
        np.divide(neighbours + degrees * wanted, 2 * degrees, out=copy, where=degrees > 0)
    np.subtract(wanted, copy, out=dual)
