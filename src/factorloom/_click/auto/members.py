"""A trained model as a member of a blend."""

import dataclasses
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import logit, ndtr

from factorloom._click.auto.merging import merge_models
from factorloom._click.auto.recipes import Recipe
from factorloom._fm.basis import Basis, BasisPlan
from factorloom._fm.data.dataset import Dataset
from factorloom._fm.data.rows import EncodedRows
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.model import Encoder
from factorloom._fm.models.heads import score_heads
from factorloom._fm.models.weights import Weights
from factorloom._fm.solvers.base import Solver, Trial
from factorloom._fm.training_data import EncodedSplit

_MAX_FACTORS_FOR_SAMPLES = 48  # in the one FM that replaces a chain of Gibbs samples
_CALIBRATION_ROWS = 5000


def on_basis(split: EncodedSplit, plan: BasisPlan) -> EncodedSplit:
    """Return a table's rows as a member with this plan sees them. Sparse rows stay as they are."""
    if not isinstance(split.encoder, TableEncoder):
        return split
    basis = Basis(split.encoder, plan, split.train.counts, split.train.size)

    def expand(dataset: Dataset) -> Dataset:
        expanded = Dataset(basis.n_features, dataset.size)
        for examples in map(dataset.load, dataset.blocks()):
            expanded.append(examples._replace(rows=basis.expand(examples.rows)))
        return expanded

    valid = expand(split.valid) if split.valid else None
    return EncodedSplit(split.encoder, expand(split.train), valid, split.held_out, basis)


@dataclass(frozen=True, eq=False)
class BlendMember:
    """A trial reduced to one set of heads, whose scores are on the scale of the loss."""

    recipe: Recipe
    plan: BasisPlan
    solver: Solver
    trial: Trial

    @classmethod
    def of(cls, recipe: Recipe, plan: BasisPlan, solver: Solver, trial: Trial) -> Self:
        n_heads = solver.data.target.n_heads
        heads = trial.members
        if len(heads) > n_heads:
            heads = [_merge_samples(heads[head::n_heads], trial, solver) for head in range(n_heads)]
        if trial.link == "probit":
            examples = Dataset.load(trial.data.train.sample(_CALIBRATION_ROWS)[0])
            _rescale_to_log_odds(heads[0], trial.members, examples.rows)
        return cls(recipe, plan, solver, dataclasses.replace(trial, members=heads))

    def score(self, rows: EncodedRows) -> np.ndarray:
        """Score rows that have the encoder's features."""
        basis = self.trial.data.basis
        return score_heads(self.trial.members, basis.expand(rows) if basis else rows).astype(float)

    def folded(self, head: int, encoder: Encoder) -> Weights:
        """Return one head as weights for the encoder's features."""
        basis = self.trial.data.basis
        weights = self.trial.members[head]
        if basis and isinstance(encoder, TableEncoder):
            return basis.fold(weights, encoder)
        return weights

    def retrained_on(self, all_rows: EncodedSplit) -> Self:
        """Return the member as it is when it learns these rows, for as many epochs as were best."""
        rows = on_basis(all_rows, self.plan)
        epochs = self.trial.best.epoch
        settings = dataclasses.replace(self.trial.settings, epochs=epochs, early_stop=False)
        solver = dataclasses.replace(self.solver, data=self.solver.data.replaced_by(rows))
        return self.of(self.recipe, self.plan, solver, solver.train(settings, rows, solver.workers))


def _merge_samples(samples: list[Weights], trial: Trial, solver: Solver) -> Weights:
    """Return one FM that approximates the mean score of the samples."""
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


def _rescale_to_log_odds(weights: Weights, samples: list[Weights], rows: EncodedRows) -> None:
    """Change the scores of `weights` from probits to log odds, in place.

    The log odds of the samples' mean probability are nearly linear in their mean score, so a line
    is fitted by weighted least squares.
    """
    probabilities = np.mean([ndtr(sample.score(rows)) for sample in samples], axis=0, dtype=float)
    probabilities = probabilities.clip(1e-6, 1 - 1e-6)
    row_weights = np.sqrt(probabilities * (1 - probabilities))
    design = np.column_stack([weights.score(rows) * row_weights, row_weights])
    slope, intercept = np.linalg.lstsq(design, logit(probabilities) * row_weights)[0]
    weights.bias[0] = slope * weights.bias[0] + intercept
    weights.linear[:] *= slope
    weights.cross_scale = slope * weights.cross_scale
