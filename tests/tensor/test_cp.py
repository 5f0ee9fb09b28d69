"""The tensor engine against dense NumPy versions of its formulas."""

import functools
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from factorloom._runtime.threads import Workers
from factorloom.errors import FactorloomWarning, InputError, TrainingError
from factorloom.tensor import SparseTensor, fit_cp
from factorloom.tensor._problem import Problem
from factorloom.tensor._solvers import negative_gradient

RANKS = [1, 3, 5, 17, 33, 64, 112]
SOLVERS = ["als", "gradient", "admm"]


def rebuild(factors):
    letters = "abcdef"[: len(factors)]
    return np.einsum(",".join(f"{letter}z" for letter in letters) + "->" + letters, *factors)


def stored(dense, confidence=None):
    cells = dense != 0
    return SparseTensor(
        np.argwhere(cells),
        dense[cells],
        dense.shape,
        None if confidence is None else confidence[cells],
    )


class Case:
    """A small random problem, kept dense as well."""

    def __init__(self, shape=(13, 21, 6), rank=3, weighted=True, seed=0, l2=0.3):
        random = np.random.default_rng(seed)
        self.dense = (random.random(shape) < 0.3) * random.uniform(0.5, 2, shape)
        self.dense[-1] = 0  # A row with no cell.
        self.dense.flat[0] = 1
        self.confidence = np.where((self.dense != 0) & weighted, random.uniform(0.5, 6, shape), 1)
        self.tensor = stored(self.dense, self.confidence if weighted else None)
        links = [
            np.triu(random.random((size, size)) * (random.random((size, size)) < 0.3), 1)
            for size in shape[:-1]
        ]
        self.graphs = {mode: upper + upper.T for mode, upper in enumerate(links)}
        self.start = [
            random.normal(0.3, 0.3, (size, rank)).astype(np.float32).astype(float) for size in shape
        ]
        self.rank, self.l2 = rank, l2

    def objective(self, factors):
        factors = [np.asarray(factor, float) for factor in factors]
        total = (self.confidence * (self.dense - rebuild(factors)) ** 2).sum()
        total += self.l2 * sum((factor**2).sum() for factor in factors)
        for mode, graph in self.graphs.items():
            total += (graph * ((factors[mode][:, None] - factors[mode]) ** 2).sum(axis=2)).sum() / 2
        return total / 2

    def fit(self, **options):
        return fit_cp(
            self.tensor,
            self.rank,
            **{"l2": self.l2, "graphs": self.graphs, "start": self.start} | options,
        )

    def problem(self):
        problem = Problem(self.tensor, self.graphs, self.l2, self.start, Workers(1))
        problem.measure()
        return problem

    def row_systems(self, mode):
        others = [factor for other, factor in enumerate(self.start) if other != mode]
        design = functools.reduce(lambda a, b: (a[:, None] * b).reshape(-1, self.rank), others)
        values, weights = (
            np.moveaxis(a, mode, 0).reshape(a.shape[mode], -1)
            for a in (self.dense, self.confidence)
        )
        graph = self.graphs.get(mode, np.zeros((len(values),) * 2))
        for value, weight, links in zip(values, weights, graph, strict=True):
            matrix = design.T * weight @ design + (self.l2 + links.sum()) * np.eye(self.rank)
            yield matrix, design.T @ (weight * value) + links @ self.start[mode]


@pytest.mark.parametrize("rank", RANKS)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("shape", [(9, 14), (13, 21, 6), (5, 7, 4, 3)])
def test_loss_and_rows_equal_the_dense_formulas(shape, weighted, rank):
    case = Case(shape, rank, weighted)
    assert case.problem().measure() == pytest.approx(case.objective(case.start), rel=1e-5)
    for index in range(len(shape)):
        problem = case.problem()
        mode = problem.modes[index]
        for _ in range(6):
            problem.systems(mode, mode.pull).solve(mode.factor, 0, shape[index], steps=rank + 2)
        expected = [np.linalg.solve(*system) for system in case.row_systems(index)]
        np.testing.assert_allclose(mode.factor[:, :rank], expected, atol=2e-3)
        assert not mode.factor[:, rank:].any()


@pytest.mark.parametrize("rank", [1, 3, 5, 33])
@pytest.mark.parametrize("weighted", [False, True])
def test_gradients_match_finite_differences(weighted, rank):
    case = Case((5, 6, 3), rank, weighted)
    problem = case.problem()
    for factor, mode in zip(case.start, problem.modes, strict=True):
        expected = np.zeros_like(factor)
        for entry in np.ndindex(factor.shape):
            for step in (1e-4, -1e-4):
                factor[entry] += step
                expected[entry] += case.objective(case.start) / (2 * step)
                factor[entry] -= step
        np.testing.assert_allclose(
            -negative_gradient(problem, mode)[:, :rank], expected, rtol=1e-4, atol=1e-4
        )


@given(
    shape=st.lists(st.integers(2, 9), min_size=2, max_size=4),
    rank=st.sampled_from([1, 3, 5, 33]),
    weighted=st.booleans(),
    solver=st.sampled_from(["als", "gradient"]),
    strength=st.sampled_from([0, 1, 100]),
    seed=st.integers(0, 1000),
)
@pytest.mark.filterwarnings("ignore::factorloom.errors.FactorloomWarning")
def test_the_objective_never_rises(shape, rank, weighted, solver, strength, seed):
    case = Case(tuple(shape), rank, weighted, seed, l2=0.01)
    case.graphs = {mode: graph * strength for mode, graph in case.graphs.items()}
    fitted = case.fit(solver=solver, epochs=8)
    assert np.diff(fitted.losses).max() <= 1e-5 * case.objective(
        [0 * factor for factor in case.start]
    )
    assert fitted.losses[-1] == pytest.approx(case.objective(fitted.factors), rel=1e-3, abs=1e-4)
    assert (len(fitted.losses), len(fitted.seconds)) == (9, 8)


@pytest.mark.parametrize("shape", [(30, 20), (30, 20, 8), (12, 10, 6, 5)])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_planted_tensor_is_recovered(shape, weighted):
    random = np.random.default_rng(1)
    planted = rebuild(
        [random.normal(size=(size, 3)) * (random.random((size, 3)) < 0.7) for size in shape]
    )
    tensor = stored(planted, random.uniform(1, 4, shape) if weighted else None)
    fitted = fit_cp(tensor, 3, epochs=150)
    assert np.linalg.norm(rebuild(fitted.factors) - planted) < 1e-3 * np.linalg.norm(planted)
    np.testing.assert_allclose(fitted.predict(tensor.indices), tensor.values, atol=0.01)


@pytest.mark.parametrize("weighted", [False, True])
def test_three_solvers_reach_one_objective(weighted):
    case = Case(rank=2, weighted=weighted)
    case.dense[:6, :10] = case.dense[6:, 10:] = 0  # Two clear components, and so one minimum.
    case.confidence[case.dense == 0] = 1
    case.tensor = stored(case.dense, case.confidence if weighted else None)
    als, gradient, admm = (
        case.fit(solver=solver, epochs=400, decay=1).losses for solver in SOLVERS
    )
    assert als[-1] < 0.9 * als[0]
    assert gradient[-1] == pytest.approx(als[-1], rel=1e-3)
    assert admm[-1] == pytest.approx(als[-1], rel=1e-3)


def test_decay_stalls_the_gradient_solver():
    decayed, steady = (
        Case().fit(solver="gradient", epochs=60, decay=decay).losses for decay in (0.5, 1)
    )
    assert decayed[1] == steady[1]
    assert decayed[-1] == pytest.approx(decayed[30], rel=1e-6)
    assert steady[-1] < 0.99 * decayed[-1]


def test_als_follows_tensorly_from_one_start():
    parafac = pytest.importorskip("tensorly.decomposition").parafac
    case = Case(rank=4, weighted=False)
    ours = fit_cp(case.tensor, 4, start=case.start, epochs=10)
    weights, factors = parafac(case.dense, 4, n_iter_max=10, init=(np.ones(4), case.start), tol=0)
    np.testing.assert_allclose(
        rebuild(ours.factors), rebuild([factors[0] * weights, *factors[1:]]), atol=1e-3
    )


@pytest.mark.parametrize("solver", SOLVERS)
def test_threads_do_not_change_the_result(solver):
    random = np.random.default_rng(0)
    counts = SparseTensor.from_events(random.integers(0, (2000, 3000, 24), (60_000, 3)))
    tensor = SparseTensor(counts.indices, counts.values, confidence=5 * counts.values)
    ring = csr_array((np.ones(3000), (np.arange(3000), np.roll(np.arange(3000), 1))))
    one, three = (
        fit_cp(tensor, 64, graphs={1: ring + ring.T}, solver=solver, epochs=2, threads=n)
        for n in (1, 3)
    )
    assert one.losses == three.losses
    assert all(map(np.array_equal, one.factors, three.factors))


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("confidence", [None, np.full((3, 3, 2), 9)])
@pytest.mark.filterwarnings("ignore::factorloom.errors.FactorloomWarning")
def test_more_components_than_the_tensor_needs(solver, confidence):
    fitted = fit_cp(stored(np.ones((3, 3, 2)), confidence), 5, solver=solver, epochs=200, decay=1)
    np.testing.assert_allclose(rebuild(fitted.factors), 1, atol=0.02)


def test_memory_follows_cells_and_factors():
    indices = np.random.default_rng(0).integers(0, (50_000, 50_000, 24), (10, 3))
    tensor = SparseTensor(indices, np.ones(10), (50_000, 50_000, 24))
    fit_cp(tensor, 1, epochs=1)
    tracemalloc.start()
    fitted = fit_cp(tensor, 16, l2=1e-3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6
    assert fitted.predict(indices).mean() > 0.8


def test_a_collapse_is_never_silent():
    case = Case(rank=8)
    with pytest.raises(TrainingError, match="collapsed"):
        case.fit(l2=1000)
    with pytest.warns(FactorloomWarning, match="of 8 components collapsed"):
        case.fit(l2=25, epochs=60)


def test_events_are_counted_in_a_shape_beyond_64_bits():
    far = 2**31 - 2
    tensor = SparseTensor.from_events([[far, 0, far], [1, far, 0], [far, 0, far]])
    assert tensor.indices.tolist() == [[1, far, 0], [far, 0, far]]
    assert tensor.values.tolist() == [1, 2]
    with pytest.raises(InputError, match="memory"):
        fit_cp(tensor, 100)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([[0, 1], [0, 1]], [1, 2]), "twice"),
        (([[0, -1]], [1]), "shape"),
        (([[0, 3]], [1], (1, 3)), "shape"),
        (([[0, 3]], [1], (1, 4, 4)), "shape"),
        (([[0.5, 1]], [1]), "whole numbers"),
        (([[0, 1]], [np.nan]), "values"),
        (([[0, 1]], [1, 2]), "values"),
        (([[0, 1]], [1], None, [0]), "positive"),
    ],
)
def test_bad_tensors_are_refused(arguments, cause):
    with pytest.raises(InputError, match=cause):
        SparseTensor(*arguments)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"graphs": {0: np.ones((3, 3))}}, "13 × 13"),
        ({"graphs": {2: np.triu(np.ones((6, 6)))}}, "symmetric"),
        ({"graphs": {2: -np.ones((6, 6))}}, "negative"),
        ({"graphs": {3: np.ones((6, 6))}}, "keyed by mode"),
        ({"start": [np.ones((2, 3))] * 3}, "shapes"),
        ({"solver": "newton"}, "solver"),
        ({"l2": np.nan}, "l2"),
    ],
)
def test_bad_options_are_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        Case().fit(**options)


def test_overflow_is_reported_as_divergence():
    case = Case()
    with pytest.raises(TrainingError, match="diverged"):
        case.fit(start=[factor * 1e19 for factor in case.start])
