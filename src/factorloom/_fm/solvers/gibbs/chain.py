"""One Markov chain over FM's weights and their priors."""

import math

import numpy as np
from scipy import sparse

from factorloom._fm.data.rows import ALL_ONES, EncodedRows
from factorloom._fm.kernels.active import LINE, round_up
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
from factorloom._fm.solvers.gibbs.likelihoods import Likelihood
from factorloom._runtime.memory import aligned_zeros
from factorloom._runtime.threads import Workers

# Linear weights start at random too: from zero, a large group's prior would widen too slowly.
_INIT_STD = 0.1
# These are twice the parameters of the gamma prior on the weights' precisions.
_PRIOR_SHAPE = 1.0
_PRIOR_RATE = 0.003  # This is low enough for the few weights of a useless column to vanish.
_MIN_PRECISION = 1e-2
_MIN_TOKENS_PER_THREAD = 20_000
_TOKENS_PER_FEATURE = 16  # A feature's Cholesky factorisation costs about this many tokens.


class Layout:
    """The rows arranged by feature. The features of a *group*, such as a field, share priors."""

    def __init__(self, rows: EncodedRows, groups: np.ndarray) -> None:
        self.rows = rows
        self.columns = _columns_of(rows, len(groups), groups)
        counts = np.diff(self.columns.starts)
        seen = np.flatnonzero(counts)
        self.seen = seen[np.argsort(groups[seen], kind="stable")]
        self.unseen = np.flatnonzero(counts == 0)
        self.group_members = sparse.csr_array(
            (np.ones(len(seen)), (groups[seen], seen)), (int(groups.max()) + 1, len(groups))
        )
        self.cuts_by_group = self._find_cuts(counts)

    def _find_cuts(self, counts: np.ndarray) -> list[np.ndarray]:
        """For each group, return the positions at which `seen` may be divided among threads.

        A group cannot be divided if two of its features occur in one row.
        """
        columns = self.columns
        token_groups = np.repeat(columns.groups, counts)
        groups, starts, sizes = np.unique(
            columns.groups[self.seen], return_index=True, return_counts=True
        )
        cuts_by_group = []
        for group, start, stop in zip(groups, starts, starts + sizes, strict=True):
            costs = np.cumsum(counts[self.seen[start:stop]] + _TOKENS_PER_FEATURE)
            pieces = 1
            if np.bincount(columns.rows[token_groups == group]).max() == 1:
                pieces = 2 ** int(math.log2(max(1, costs[-1] // _MIN_TOKENS_PER_THREAD)))
            cuts = np.searchsorted(costs, costs[-1] * np.arange(1, pieces) / pieces)
            cuts_by_group.append(np.concatenate([[start], start + cuts, [stop]]))
        return cuts_by_group


class Chain:
    """The state of the sampler. Its draws depend on the seed, and not on the number of threads."""

    def __init__(
        self,
        shape: Shape,
        cross_scale: float,
        layout: Layout,
        likelihood: Likelihood,
        bias: float,
        seed: int,
    ) -> None:
        self._shape = shape
        self._cross_scale = cross_scale
        self._layout = layout
        self._likelihood = likelihood
        self._bias = bias
        self._random = np.random.default_rng([seed, 2])
        self._state = self._initial_state()
        self.noise_precision = 1.0
        self.scores = np.empty(layout.rows.size, np.float32)  # without the rows' offsets
        self._update_scores()

    def _initial_state(self) -> State:
        shape = self._shape
        n_rows = self._layout.rows.size
        width = round_up(max(shape.factors, 1), LINE)
        factors = aligned_zeros(shape.features, width)
        factors[:, : shape.factors] = _INIT_STD * self._normal(shape.features, shape.factors)
        return State(
            factors=factors,
            linear=_INIT_STD * self._normal(shape.features),
            sums=aligned_zeros(n_rows, width),
            residuals=np.zeros(n_rows, np.float32),
            root_weights=ALL_ONES,
            cross_scale=np.float32(self._cross_scale),
        )

    def sweep(self, offsets: np.ndarray, workers: Workers) -> None:
        """Draw every variable once."""
        self._draw_noise_and_bias(offsets)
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

    def _draw_noise_and_bias(self, offsets: np.ndarray) -> None:
        scores = self.scores.astype(np.float64) + offsets
        residuals, weights, self.noise_precision = self._likelihood.draw(scores, self._random)
        precision = 1 + self.noise_precision * weights.sum()
        shift = (self.noise_precision * (weights * residuals).sum() - self._bias) / precision
        shift += self._random.standard_normal() / math.sqrt(precision)
        self._bias += shift
        self._state.residuals[:] = residuals - shift
        root_weights = ALL_ONES if (weights == 1).all() else np.sqrt(weights).astype(np.float32)
        self._state = self._state._replace(root_weights=root_weights)

    def _draw_priors(self) -> Priors:
        """Each group has a normal-gamma prior for each factor, and one for its linear weights."""
        state = self._state
        weights = np.column_stack([state.factors[:, : self._shape.factors], state.linear])
        sizes = np.diff(self._layout.group_members.indptr)[:, None]
        sums = self._layout.group_members @ weights
        squares = self._layout.group_members @ weights**2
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
        noise = self._normal(len(self._layout.seen), self._shape.factors + 1)

        def draw(part: slice) -> None:
            scratch = new_scratch(self._state.sums.shape[1])
            features = self._layout.seen[part]
            draw_features(self._state, self._layout.columns, priors, features, noise[part], scratch)

        for possible_cuts in self._layout.cuts_by_group:
            pieces = len(possible_cuts) - 1
            threads = min(workers.count, pieces)
            cuts = possible_cuts[np.arange(threads + 1) * pieces // threads].tolist()
            workers.map(draw, map(slice, cuts, cuts[1:]))

    def _draw_unseen_features(self, priors: Priors) -> None:
        """A feature that no row has is drawn from its prior."""
        groups = self._layout.columns.groups[self._layout.unseen]
        noise = self._normal(len(groups), self._shape.factors + 1)
        draws = priors.means[groups] + noise / np.sqrt(priors.precisions[groups])
        self._state.factors[self._layout.unseen, : self._shape.factors] = draws[:, :-1]
        self._state.linear[self._layout.unseen] = draws[:, -1]

    def _update_scores(self) -> None:
        compute_scores(self._state, self._layout.rows, self.scores)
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
