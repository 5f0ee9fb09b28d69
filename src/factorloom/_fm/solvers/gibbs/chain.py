"""One Markov chain over FM's weights, their priors and the noise."""

import math

import numpy as np
from scipy import sparse
from scipy.special import ndtr, ndtri

from factorloom._fm.data.rows import ALL_ONES, EncodedRows, Examples
from factorloom._fm.kernels.active import LINE, round_up
from factorloom._fm.losses.links import PROBIT
from factorloom._fm.models.base import Shape
from factorloom._fm.models.weights import Weights
from factorloom._fm.solvers.gibbs.conditionals import (
    Columns,
    Priors,
    State,
    compute_scores,
    draw_features,
    new_scratch,
)
from factorloom._runtime.memory import aligned_zeros
from factorloom._runtime.threads import Workers

_INIT_STD = 0.1
# These are twice the parameters of the gamma priors: on the weights' precisions, and the noise's.
_PRIOR_SHAPE = 1.0
_PRIOR_RATE = 0.1
_NOISE_RATE = 1.0
_MIN_PRECISION = 1e-2
_MIN_TOKENS_PER_THREAD = 20_000
_TOKENS_PER_FEATURE = 16  # A feature's Cholesky factorisation costs about this many tokens.


class Chain:
    """The state of the sampler. Its draws depend on the seed, and not on the number of threads.

    The features of a *group*, which is a field, share their priors. With `probit`, the labels are
    classes, and each row has a latent normal score on the side of its class.
    """

    def __init__(
        self,
        shape: Shape,
        cross_scale: float,
        examples: Examples,
        groups: np.ndarray,
        probit: bool,
        seed: int,
    ) -> None:
        self.examples = _split_by_class(examples) if probit else examples
        self._shape = shape
        self._cross_scale = cross_scale
        self._probit = probit
        self._random = np.random.default_rng([seed, 2])
        # A weight counts as that many copies of its row. Small weights are scaled up to a mean
        # of 1, so that they do not make the data seem smaller than it is.
        self._row_weights = self.examples.row_weights().astype(np.float64)
        self._row_weights /= min(1.0, self._row_weights.mean())
        self._state = self._initial_state()

        self._columns = _columns_of(self.examples.rows, shape.features, groups)
        counts = np.diff(self._columns.starts)
        seen = np.flatnonzero(counts)
        self._seen = seen[np.argsort(groups[seen], kind="stable")]
        self._unseen = np.flatnonzero(counts == 0)
        self._group_members = sparse.csr_array(
            (np.ones(len(seen)), (groups[seen], seen)), (shape.fields, shape.features)
        )
        self._cuts_by_group = self._find_cuts(counts)

        mean_label = float(np.average(self.examples.labels, weights=self._row_weights))
        self._bias = PROBIT.score_of(mean_label) if probit else mean_label
        self.noise_precision = 1.0
        self.scores = np.empty(self.examples.size, np.float32)
        self._update_scores()

    def _initial_state(self) -> State:
        shape = self._shape
        n_rows = self.examples.size
        width = round_up(max(shape.factors, 1), LINE)
        factors = aligned_zeros(shape.features, width)
        factors[:, : shape.factors] = _INIT_STD * self._normal(shape.features, shape.factors)
        is_weighted = self.examples.weights.size > 0
        return State(
            factors=factors,
            linear=np.zeros(shape.features, np.float32),
            sums=aligned_zeros(n_rows, width),
            residuals=np.zeros(n_rows, np.float32),
            root_weights=np.sqrt(self._row_weights).astype(np.float32) if is_weighted else ALL_ONES,
            cross_scale=np.float32(self._cross_scale),
        )

    def _find_cuts(self, counts: np.ndarray) -> list[np.ndarray]:
        """For each group, return the positions at which `_seen` may be divided among threads.

        A group cannot be divided if two of its features occur in one row.
        """
        columns = self._columns
        token_groups = np.repeat(columns.groups, counts)
        groups, starts, sizes = np.unique(
            columns.groups[self._seen], return_index=True, return_counts=True
        )
        cuts_by_group = []
        for group, start, stop in zip(groups, starts, starts + sizes, strict=True):
            costs = np.cumsum(counts[self._seen[start:stop]] + _TOKENS_PER_FEATURE)
            pieces = 1
            if np.bincount(columns.rows[token_groups == group]).max() == 1:
                pieces = 2 ** int(math.log2(max(1, costs[-1] // _MIN_TOKENS_PER_THREAD)))
            cuts = np.searchsorted(costs, costs[-1] * np.arange(1, pieces) / pieces)
            cuts_by_group.append(np.concatenate([[start], start + cuts, [stop]]))
        return cuts_by_group

    def sweep(self, workers: Workers) -> None:
        """Draw every variable once."""
        self._draw_noise_and_bias()
        priors = self._draw_priors()
        self._draw_seen_features(priors, workers)
        self._draw_unseen_features(priors)
        self._update_scores()

    def empty_weights(self) -> Weights:
        return Weights.zeros(self._shape, self._cross_scale)

    def store(self, weights: Weights) -> Weights:
        """Copy the current sample into `weights`, and return them."""
        weights.factors[:] = self._state.factors[:, : self._shape.factors]
        weights.linear[:] = self._state.linear
        weights.bias[0] = self._bias
        return weights

    def _draw_noise_and_bias(self) -> None:
        """Draw the latent scores or the noise's precision, and then the bias."""
        weights = self._row_weights
        total_weight = weights.sum()
        if self._probit:
            residuals = self._draw_latent_residuals()
        else:
            residuals = self.examples.labels - self.scores.astype(np.float64)
            rate = _NOISE_RATE + (weights * residuals**2).sum()
            self.noise_precision = self._random.gamma((1 + total_weight) / 2, 2 / rate)
        precision = 1 + self.noise_precision * total_weight
        shift = (self.noise_precision * (weights * residuals).sum() - self._bias) / precision
        shift += self._random.standard_normal() / math.sqrt(precision)
        self._bias += shift
        self._state.residuals[:] = residuals - shift

    def _draw_latent_residuals(self) -> np.ndarray:
        """Draw standard normal noise, truncated so that it puts each score on its class's side."""
        signs = 2.0 * self.examples.labels - 1
        margins = np.maximum(signs * self.scores.astype(np.float64), -30)
        probabilities = ndtr(margins)
        uniform = np.maximum(self._random.random(len(signs)), 1e-30)
        draws = -ndtri(probabilities * uniform)
        if self._state.root_weights.size:
            # A weighted row stands for several, so it gets the mean and variance of their average.
            means = np.exp(-(margins**2) / 2) / (math.sqrt(2 * math.pi) * probabilities)
            draws = means + (draws - means) / np.maximum(self._state.root_weights, 1e-6)
        return signs * draws

    def _draw_priors(self) -> Priors:
        """Each group has a normal-gamma prior for each factor, and one for its linear weights."""
        state = self._state
        weights = np.column_stack([state.factors[:, : self._shape.factors], state.linear])
        sizes = np.diff(self._group_members.indptr)[:, None]
        sums = self._group_members @ weights
        squares = self._group_members @ weights**2
        scatter = np.maximum(squares - sums**2 / (sizes + 1), 0)
        precisions = self._random.gamma((_PRIOR_SHAPE + sizes) / 2, 2 / (_PRIOR_RATE + scatter))
        precisions = np.maximum(precisions, _MIN_PRECISION)
        means = sums / (sizes + 1) + self._normal(*sums.shape) / np.sqrt((sizes + 1) * precisions)
        return Priors(
            means=means.astype(np.float32),
            precisions=precisions.astype(np.float32),
            noise_precision=np.float32(self.noise_precision),
        )

    def _draw_seen_features(self, priors: Priors, workers: Workers) -> None:
        """Draw one group after another, with each group's features divided among the threads."""
        noise = self._normal(len(self._seen), self._shape.factors + 1)

        def draw(part: slice) -> None:
            scratch = new_scratch(self._state.sums.shape[1])
            features = self._seen[part]
            draw_features(self._state, self._columns, priors, features, noise[part], scratch)

        for possible_cuts in self._cuts_by_group:
            pieces = len(possible_cuts) - 1
            threads = min(workers.count, pieces)
            cuts = possible_cuts[np.arange(threads + 1) * pieces // threads].tolist()
            workers.map(draw, map(slice, cuts, cuts[1:]))

    def _draw_unseen_features(self, priors: Priors) -> None:
        """A feature that no row has is drawn from its prior."""
        groups = self._columns.groups[self._unseen]
        noise = self._normal(len(groups), self._shape.factors + 1)
        draws = priors.means[groups] + noise / np.sqrt(priors.precisions[groups])
        self._state.factors[self._unseen, : self._shape.factors] = draws[:, :-1]
        self._state.linear[self._unseen] = draws[:, -1]

    def _update_scores(self) -> None:
        compute_scores(self._state, self.examples.rows, self.scores)
        self.scores += np.float32(self._bias)

    def _normal(self, *shape: int) -> np.ndarray:
        return self._random.standard_normal(shape, np.float32)


def _columns_of(rows: EncodedRows, n_features: int, groups: np.ndarray) -> Columns:
    """Transpose the rows, so that each feature lists the rows that it occurs in."""
    arrays = (rows.token_values(), rows.features, rows.starts)
    matrix = sparse.csr_array(arrays, (rows.size, n_features)).tocsc()
    matrix.sum_duplicates()
    return Columns(
        starts=matrix.indptr.astype(np.int64),
        rows=matrix.indices.astype(np.uint32),
        values=matrix.data,
        groups=groups,
    )


def _split_by_class(examples: Examples) -> Examples:
    """Turn each row of clicks among impressions into a positive row and a negative one."""
    if np.isin(examples.labels, (0, 1)).all():
        return examples
    class_shares = np.stack([1 - examples.labels, examples.labels])
    labels, rows = np.nonzero(class_shares)
    weights = examples.row_weights()[rows] * class_shares[labels, rows]
    return Examples(examples.rows.take(rows), labels.astype(np.float32), weights)
