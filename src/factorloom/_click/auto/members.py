"""The candidates for a blend. All share one encoder; one with a coarser vocabulary ties its rare values together."""

import copy
import dataclasses
from dataclasses import dataclass

import numpy as np
from scipy.special import logit, ndtr

from factorloom._click.auto.merging import merged
from factorloom._fm.data.dataset import Dataset
from factorloom._fm.data.rows import EncodedRows
from factorloom._fm.encoding.fields import FIRST, OTHER, CategoryField
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.models.weights import Weights
from factorloom._fm.solvers.base import Solver, Trial
from factorloom._fm.training_data import EncodedSplit, TrainingData

_SAMPLES_RANK = 48  # of the one FM that stands for a chain's samples


class Pooling:
    """The data with each category seen under `min_count` times taken as its field's feature for rare values."""

    def __init__(self, data: TrainingData, min_count: int) -> None:
        rows = data.encoded(True)
        counts, encoder = rows.learned_rows.counts, rows.encoder
        self.min_count, self.stand_ins = min_count, np.arange(encoder.n_features, dtype=np.uint32)
        for field, offset in (
            zip(encoder.fields, encoder.field_starts, strict=False)
            if isinstance(encoder, TableEncoder)
            else ()
        ):
            if isinstance(field, CategoryField) and min_count > data.min_count:
                values = slice(offset + FIRST, offset + field.size)
                self.stand_ins[values][counts[values] < min_count] = offset + OTHER
        self._tied = np.flatnonzero(self.stand_ins != np.arange(len(counts)))
        self.share = counts[self._tied].sum() / counts.sum()  # of the tokens, that it changes
        self.data = data
        if self._tied.size:
            self.data = copy.copy(data)
            pooled = dataclasses.replace(
                rows, train=self._pooled(rows.train), valid=rows.valid and self._pooled(rows.valid)
            )
            self.data.prepared = {True: pooled}

    def untie(self, weights: Weights) -> None:
        """Give each pooled value the weights that it shared, so that the model suits the rows as they are encoded."""
        weights.table[self._tied] = weights.table[self.stand_ins[self._tied]]

    def _pooled(self, data: Dataset) -> Dataset:
        examples = data.whole()
        rows = examples.rows._replace(features=self.stand_ins[examples.rows.features])
        return Dataset.of(examples._replace(rows=rows), len(self.stand_ins))


@dataclass(frozen=True, eq=False)
class BlendMember:
    """A trial as one set of weights, whose scores are log odds or standardised labels."""

    solver: Solver
    pooling: Pooling
    trial: Trial
    weights: Weights
    scores: np.ndarray  # of the validation rows

    @classmethod
    def of(
        cls, solver: Solver, pooling: Pooling, trial: Trial, valid: EncodedRows
    ) -> "BlendMember":
        for weights in trial.members:
            pooling.untie(weights)
        weights = trial.members[0] if len(trial.members) == 1 else _mean_of_samples(trial, solver)
        if (
            trial.link == "probit"
        ):  # The log odds of the samples' mean probability are nearly linear in their mean.
            chances = np.mean(
                [ndtr(each.score(valid)) for each in trial.members], axis=0, dtype=float
            ).clip(1e-6, 1 - 1e-6)
            _rescale(
                weights, weights.score(valid), logit(chances), np.sqrt(chances * (1 - chances))
            )
        return cls(
            solver,
            pooling,
            dataclasses.replace(trial, members=[weights]),
            weights,
            weights.score(valid),
        )

    def finished(self, valid: EncodedRows) -> "BlendMember":
        """The same once it has learned any rows that were held out."""
        rows, trial = self.trial.data, self.trial
        if self.solver.resumable:
            return self.of(self.solver, self.pooling, self.solver.finish(trial), valid)
        if not rows.held_out:
            return self
        again = self.solver.train(
            trial.settings,
            EncodedSplit(rows.encoder, rows.learned_rows, None, False),
            self.solver.workers,
        )
        return self.of(self.solver, self.pooling, again, valid)


def _mean_of_samples(trial: Trial, solver: Solver) -> Weights:
    first, rows = trial.members[0], trial.data
    terms = [(1 / len(trial.members), weights) for weights in trial.members]
    shape = first.shape._replace(factors=min(_SAMPLES_RANK, first.shape.factors * len(terms)))
    return merged(terms, shape, first.cross_scale, rows.encoder, rows.train.counts, solver.workers)


def _rescale(
    weights: Weights, scores: np.ndarray, wanted: np.ndarray, emphasis: np.ndarray
) -> None:
    slope, intercept = np.linalg.lstsq(
        np.column_stack([scores * emphasis, emphasis]), wanted * emphasis
    )[0]
    weights.bias[0], weights.cross_scale = (
        slope * weights.bias[0] + intercept,
        slope * weights.cross_scale,
    )
    weights.linear[:] *= slope
