"""A trained model as a member of a blend."""

import dataclasses
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import logit, ndtr

from factorloom._click.auto.merging import merge_models
from factorloom._click.auto.pooling import Pooling
from factorloom._fm.data.rows import EncodedRows
from factorloom._fm.models.weights import Weights
from factorloom._fm.solvers.base import Solver, Trial
from factorloom._fm.training_data import EncodedSplit

_MAX_FACTORS_FOR_SAMPLES = 48  # in the one FM that replaces a chain of Gibbs samples


@dataclass(frozen=True, eq=False)
class BlendMember:
    """A trial reduced to one set of weights, whose scores are log odds or standardised labels."""

    solver: Solver
    pooling: Pooling
    trial: Trial
    weights: Weights
    scores: np.ndarray  # of the validation rows

    @classmethod
    def from_trial(cls, solver: Solver, pooling: Pooling, trial: Trial, valid: EncodedRows) -> Self:
        for weights in trial.members:
            pooling.unpool(weights)
        weights = trial.members[0] if len(trial.members) == 1 else _merge_samples(trial, solver)
        if trial.link == "probit":
            _rescale_to_log_odds(weights, trial.members, valid)
        trial = dataclasses.replace(trial, members=[weights])
        return cls(solver, pooling, trial, weights, weights.score(valid))

    def finished(self, valid: EncodedRows) -> Self:
        """Return the member after it has also learned any rows that were held out."""
        split = self.trial.data
        if self.solver.resumable:
            trial = self.solver.finish(self.trial)
        elif split.held_out:
            all_rows = EncodedSplit(split.encoder, split.learned_rows, valid=None, held_out=False)
            trial = self.solver.train(self.trial.settings, all_rows, self.solver.workers)
        else:
            return self
        return self.from_trial(self.solver, self.pooling, trial, valid)


def _merge_samples(trial: Trial, solver: Solver) -> Weights:
    """Return one FM that approximates the mean score of the samples."""
    samples = trial.members
    first = samples[0]
    n_factors = min(_MAX_FACTORS_FOR_SAMPLES, first.shape.factors * len(samples))
    return merge_models(
        [(1 / len(samples), sample) for sample in samples],
        first.shape._replace(factors=n_factors),
        cross_scale=first.cross_scale,
        encoder=trial.data.encoder,
        counts=trial.data.train.counts,
        workers=solver.workers,
    )


def _rescale_to_log_odds(weights: Weights, samples: list[Weights], valid: EncodedRows) -> None:
    """Change the scores of `weights` from probits to log odds, in place.

    The log odds of the samples' mean probability are nearly linear in their mean score, so a line
    is fitted by weighted least squares.
    """
    probabilities = np.mean([ndtr(sample.score(valid)) for sample in samples], axis=0, dtype=float)
    probabilities = probabilities.clip(1e-6, 1 - 1e-6)
    row_weights = np.sqrt(probabilities * (1 - probabilities))
    design = np.column_stack([weights.score(valid) * row_weights, row_weights])
    slope, intercept = np.linalg.lstsq(design, logit(probabilities) * row_weights)[0]
    weights.bias[0] = slope * weights.bias[0] + intercept
    weights.linear[:] *= slope
    weights.cross_scale = slope * weights.cross_scale
