"""One Markov chain over FM's weights, their priors and the noise."""

import math

import numpy as np
from scipy import sparse
from scipy.special import ndtr, ndtri

from factorloom._fm.data.rows import ALL_ONES, Examples
from factorloom._fm.kernels.active import LINE, round_up
from factorloom._fm.models.base import Shape
from factorloom._fm.models.weights import Weights
from factorloom._fm.solvers.gibbs.conditionals import (
    Columns,
    Priors,
    State,
    draw_features,
    new_scratch,
    refresh,
)
from factorloom._runtime.memory import aligned_zeros
from factorloom._runtime.threads import Workers

_START = 0.1  # the deviation of the first factors
_SHAPE, _RATE = 1.0, 0.1  # twice the parameters of the gamma prior on each precision
_NOISE_RATE = 1.0
_TOKENS_FOR_A_THREAD = 20_000
_FEATURE_TOKENS = 16  # what a feature's Cholesky factor costs, in tokens


class Chain:
    """The draws depend on the seed alone, however many threads share the work."""

    def __init__(
        self,
        shape: Shape,
        cross_scale: float,
        examples: Examples,
        groups: np.ndarray,
        probit: bool,
        seed: int,
    ) -> None:
        self.examples = examples = _one_class_each(examples) if probit else examples
        self._shape, self._probit, self._random = shape, probit, np.random.default_rng([seed, 2])
        rows, width = examples.rows, round_up(max(shape.factors, 1), LINE)
        # A weight counts as that many copies of its row, unless that would make the data smaller than it is.
        self.weights = examples.row_weights().astype(np.float64)
        self.weights /= min(1.0, self.weights.mean())
        roots = np.sqrt(self.weights).astype(np.float32) if examples.weights.size else ALL_ONES
        factors, sums = aligned_zeros(shape.features, width), aligned_zeros(rows.size, width)
        factors[:, : shape.factors] = _START * self._normal(shape.features, shape.factors)
        linear, residuals = np.zeros(shape.features, np.float32), np.zeros(rows.size, np.float32)
        self._state = State(factors, linear, sums, residuals, roots, np.float32(cross_scale))
        matrix = sparse.csr_array(
            (rows.token_values(), rows.features, rows.starts), (rows.size, shape.features)
        ).tocsc()
        matrix.sum_duplicates()
        self._columns = Columns(
            matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32), matrix.data, groups
        )
        counts = np.diff(matrix.indptr)
        seen, self._unseen = np.flatnonzero(counts), np.flatnonzero(counts == 0)
        self._seen = seen[np.argsort(groups[seen], kind="stable")]
        self._membership = sparse.csr_array(
            (np.ones(len(seen)), (groups[seen], seen)), (shape.fields, shape.features)
        )
        self._turns = self._plan_turns(counts)
        mean = np.average(examples.labels, weights=self.weights)
        self.bias, self.noise_precision = (
            float(ndtri(np.clip(mean, 1e-6, 1 - 1e-6)) if probit else mean),
            1.0,
        )
        self._means, self._precisions = np.zeros((2, shape.fields, shape.factors + 1))
        self.scores = np.empty(rows.size, np.float32)
        self._refresh()

    def sweep(self, workers: Workers) -> None:
        """Draw everything once."""
        self._draw_residuals()
        priors = self._draw_priors()
        noise, width = (
            self._normal(len(self._seen), self._shape.factors + 1),
            self._state.sums.shape[1],
        )

        def draw(span: slice) -> None:
            draw_features(
                self._state,
                self._columns,
                priors,
                self._seen[span],
                noise[span],
                new_scratch(width),
            )

        for spans in self._turns:
            pieces = min(workers.count, len(spans) - 1)
            cuts = spans[np.arange(pieces + 1) * (len(spans) - 1) // pieces].tolist()
            workers.map(draw, map(slice, cuts, cuts[1:]))
        groups = self._columns.groups[self._unseen]
        drawn = priors.means[groups] + self._normal(len(groups), noise.shape[1]) / np.sqrt(
            priors.precisions[groups]
        )
        self._state.factors[self._unseen, : self._shape.factors] = drawn[:, :-1]
        self._state.linear[self._unseen] = drawn[:, -1]
        self._refresh()

    def store(self, weights: Weights) -> Weights:
        """Copy the present sample into a model's weights."""
        weights.factors[:], weights.linear[:] = (
            self._state.factors[:, : self._shape.factors],
            self._state.linear,
        )
        weights.bias[0] = self.bias
        return weights

    def _normal(self, *shape: int) -> np.ndarray:
        return self._random.standard_normal(shape, np.float32)

    def _refresh(self) -> None:
        refresh(self._state, self.examples.rows, self.scores)
        self.scores += np.float32(self.bias)

    def _plan_turns(self, counts: np.ndarray) -> list[np.ndarray]:
        """For each field, where `_seen` may be cut among threads: nowhere, if two of its features share a row."""
        columns, turns = self._columns, []
        token_groups, bounds = (
            np.repeat(columns.groups, counts),
            np.flatnonzero(np.diff(columns.groups[self._seen])) + 1,
        )
        for start, stop in zip(
            [0, *bounds], [*bounds, len(self._seen)] if len(self._seen) else [], strict=False
        ):
            features = self._seen[start:stop]
            apart = (
                np.bincount(columns.rows[token_groups == columns.groups[features[0]]]).max() == 1
            )
            costs = np.cumsum(counts[features] + _FEATURE_TOKENS)
            pieces = 2 ** int(math.log2(max(1, costs[-1] // _TOKENS_FOR_A_THREAD))) if apart else 1
            cuts = np.searchsorted(costs, costs[-1] * np.arange(1, pieces) / pieces)
            turns.append(np.concatenate([[start], start + cuts, [stop]]))
        return turns

    def _draw_residuals(self) -> None:
        """Draw the latent scores or the noise, and then the bias."""
        random, weights, total = self._random, self.weights, self.weights.sum()
        if self._probit:
            residuals = self._latent_residuals()
        else:
            residuals = self.examples.labels - self.scores.astype(np.float64)
            squares = (weights * residuals**2).sum()
            self.noise_precision = random.gamma((1 + total) / 2, 2 / (_NOISE_RATE + squares))
        precision = 1 + self.noise_precision * total
        shift = (self.noise_precision * (weights * residuals).sum() - self.bias) / precision
        shift += random.standard_normal() / math.sqrt(precision)
        self.bias += shift
        self._state.residuals[:] = residuals - shift

    def _latent_residuals(self) -> np.ndarray:
        """Standard normal noise, given that it put the score on the side of the row's class.

        For a row that stands for several, the mean of their draws is given its right mean and variance.
        """
        signs = 2.0 * self.examples.labels - 1
        margins = np.maximum(signs * self.scores.astype(np.float64), -30)
        chances = ndtr(margins)
        draws = -ndtri(chances * np.maximum(self._random.random(len(signs)), 1e-30))
        if self._state.roots.size:
            means = np.exp(-(margins**2) / 2) / (math.sqrt(2 * math.pi) * chances)
            draws = means + (draws - means) / np.maximum(self._state.roots, 1e-6)
        return signs * draws

    def _draw_priors(self) -> Priors:
        """Each field has a normal-gamma prior for each factor, and one for its linear weights."""
        drawn = np.column_stack([self._state.factors[:, : self._shape.factors], self._state.linear])
        sizes = np.diff(self._membership.indptr)[:, None]
        sums, squares = self._membership @ drawn, self._membership @ drawn**2
        spread = np.maximum(squares - sums**2 / (sizes + 1), 0)
        self._precisions = self._random.gamma((_SHAPE + sizes) / 2, 2 / (_RATE + spread))
        self._precisions = np.maximum(self._precisions, 1e-2)
        self._means = sums / (sizes + 1) + self._normal(*sums.shape) / np.sqrt(
            (sizes + 1) * self._precisions
        )
        return Priors(
            self._means.astype(np.float32),
            self._precisions.astype(np.float32),
            np.float32(self.noise_precision),
        )


def _one_class_each(examples: Examples) -> Examples:
    """A row of clicks among impressions becomes a positive row and a negative one."""
    if np.isin(examples.labels, (0, 1)).all():
        return examples
    shares = np.stack([1 - examples.labels, examples.labels])
    labels, chosen = np.nonzero(shares)
    weights = examples.row_weights()[chosen] * shares[labels, chosen]
    return Examples(examples.rows.take(chosen), labels.astype(np.float32), weights)
