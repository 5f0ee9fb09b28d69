"""AdaGrad with early stopping: its default settings, a short search among them, and the last fit on all rows."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from factorloom._fm.data.dataset import Dataset, ExampleTotals
from factorloom._fm.model import Encoder
from factorloom._fm.models.base import architecture
from factorloom._fm.models.weights import Weights
from factorloom._fm.params import TrainingSettings
from factorloom._fm.solvers import defaults
from factorloom._fm.solvers.base import Solver, Trial
from factorloom._fm.solvers.epochs import Plan, train
from factorloom._fm.solvers.resuming import warm_start
from factorloom._fm.solvers.shrinkage import (
    ConstantBaseline,
    constant_bias,
    shrink,
    shrink_on_validation,
)
from factorloom._fm.solvers.smoothing import Smoother
from factorloom._fm.training_data import MIN_ROWS_FOR_HOLDOUT, EncodedSplit
from factorloom._fm.training_record import Epoch
from factorloom._runtime.messages import progress, showing
from factorloom._runtime.threads import Workers
from factorloom._search import coordinate_search
from factorloom.errors import InputError

_PATIENCE = 2
_LINEAR_RATE, _LINEAR_PRIOR = 0.5, 3.0  # the first beside the factors' learning rate
# Data whose signal lies in frequent values' crosses wants l2; data with many rare values wants the prior.
_PENALTIES: list[dict[str, Any]] = [
    {"l2": 0.0, "prior": 0.5},
    {"l2": 0.003, "prior": 0.0},
    {"l2": 0.0, "prior": 3.0},
    {"l2": 0.01, "prior": 0.1, "strength": 2.5},
]
_NUDGES = (0.5, 2.0)
_USUAL_TRIALS, _USUAL_EPOCHS = 8, 5
_SHORTER_STEPS = (3, 10, 30)


class AdaGrad(Solver):
    resumable = tunable = True

    def default_settings(self) -> TrainingSettings:
        """An `l2` that was asked for is the factors' only penalty."""
        asked, target = self.asked, self.data.target
        if asked.negative_rate < 1 and (target.loss != "logistic" or target.impressions):
            raise InputError(
                "`negative_rate` needs one class in each row: no regression, `impressions` or `group`"
            )
        patient = asked.early_stop and self.data.can_validate(True)
        chosen = {
            "learning_rate": 0.07,
            "l2": 0.0,
            "prior": 0.0 if asked.l2 is not None else 0.5 if target.is_classification else 2.0,
            "strength": 1.0,
            "epochs": 100
            if patient
            else 1
            if self.earlier
            else 100
            if self.data.size < MIN_ROWS_FOR_HOLDOUT
            else 5,
        }
        return dataclasses.replace(
            self._with_open(asked, chosen), n_factors=defaults.n_factors(asked, self.data)
        )

    def affordable(self, settings: TrainingSettings | None, work: float) -> TrainingSettings | None:
        trials, settings = 1 if settings else _USUAL_TRIALS, settings or self.default_settings()
        return settings if trials * _USUAL_EPOCHS * self.epoch_work(settings) <= work else None

    def can_search(self, first: TrainingSettings) -> bool:
        return (
            self._is_cheap(first) and not self.earlier and self.data.can_validate(first.early_stop)
        )

    def select(self) -> Trial:
        """Where a fit takes only seconds, the best of a few settings on the validation data."""
        if not self.can_search(first := self.default_settings()):
            return super().select()
        rows, kept = self.data.encoded(first.early_stop), list[Trial]()
        has_crosses = architecture(first.model).has_crosses(first.n_factors)
        grid: dict[str, Any] = {
            "penalty": range(len(_PENALTIES)) if has_crosses and self.asked.l2 is None else ()
        }
        nudged = ("strength", "learning_rate")[not has_crosses :]
        if defaults.work(first, self.data) <= defaults.SLIGHT_WORK:
            grid |= {name: _NUDGES for name in nudged if getattr(self.asked, name) is None}

        def attempt(point: dict[str, Any], threads: int) -> Trial:
            settings = (
                self._with_open(first, _PENALTIES[point["penalty"]]) if grid["penalty"] else first
            )
            settings = self._with_open(
                settings, {name: getattr(settings, name) * point[name] for name in nudged}
            )
            with showing(False), Workers(threads) as workers:
                return self.train(settings, rows, workers)

        def judge(points: list[dict[str, Any]]) -> Iterator[float]:
            """Each trial has one thread, which is quicker than sharing them, and gives the same choice every time."""
            threads = 1 if len(points) > 1 else self.workers.count
            for trial in self.workers.stream(lambda point: attempt(point, threads), points):
                kept[:] = [min([*kept, trial], key=lambda each: each.loss)]
                advance(1, f"validation loss {self.data.target.shown_loss(kept[0].loss):.4f}")
                yield -trial.loss

        with progress("Choosing settings") as advance:
            coordinate_search(
                {"penalty": 0} | dict.fromkeys(nudged, 1.0), grid, judge, rounds=1, all_at_once=True
            )
        best = self._steadied(kept[0])
        if self.on_improvement:
            self.on_improvement(best)
        return best

    def train(
        self,
        settings: TrainingSettings,
        rows: EncodedSplit,
        workers: Workers,
        checkpoints: bool = False,
    ) -> Trial:
        examples, target = _merge_equal_rows(rows.train), self.data.target
        weights = initial_weights(settings, rows.encoder, examples, target.loss, self.seed, workers)
        if self.earlier:
            warm_start(weights, self.earlier.members[0], np.arange(self.earlier.encoder.n_features))

        def trial(history: list[Epoch]) -> Trial:
            return Trial(settings, rows, [weights], target.link, history)

        on_improvement = self.on_improvement if checkpoints else None
        gained = (lambda history: on_improvement(trial(history))) if on_improvement else None
        smoother = None if self.earlier or self.takes_l1 else Smoother(rows.encoder, examples)
        history = train(
            weights,
            examples,
            rows.valid,
            plan(settings, target.loss, self.seed),
            workers,
            gained,
            smoother,
        )
        self.work_done += len(history) * self.epoch_work(settings)
        return trial(history)

    def finish(self, trial: Trial) -> Trial:
        if not (self.earlier or self.can_search(trial.settings)):
            trial = self._steadied(trial)
        rows, loss, cheap = trial.data, self.data.target.loss, self._is_cheap(trial.settings)
        if rows.held_out and rows.valid:
            trial = trial if self.earlier else shrink_on_validation(trial, loss, self.workers)
            if cheap:
                again = dataclasses.replace(
                    trial.settings, epochs=trial.best.epoch, early_stop=False
                )
                members = self.train(
                    again, EncodedSplit(rows.encoder, rows.learned_rows, None, False), self.workers
                ).members
                shrink(members, trial.shrink_factor, constant_bias(rows.train, trial.link))
                trial = dataclasses.replace(trial, members=members)
            elif trial.shrink_factor == 1:
                once = dataclasses.replace(plan(trial.settings, loss, self.seed), epochs=1)
                train(trial.members[0], rows.valid, None, once, self.workers)
        # Ranking and sampling leave the level of the scores open, and on small data the last steps leave it astray.
        if (
            loss == "softmax"
            or trial.settings.negative_rate < 1
            or (loss == "logistic" and cheap and not self.earlier)
        ):
            _centre_bias(trial.members[0], rows.learned_rows, self.workers)
        return trial

    def _steadied(self, trial: Trial) -> Trial:
        """A model worse than the constant one has most likely overshot, as on wide rows, so shorter steps are tried."""
        settings, rows, loss = trial.settings, trial.data, self.data.target.loss
        if self.asked.learning_rate or not settings.learning_rate or not self._is_cheap(settings):
            return trial
        floors = [ConstantBaseline.on_own_rows(rows.train, loss, trial.link, self.workers)]
        floors += [ConstantBaseline.on_validation(trial, loss, self.workers)] if rows.valid else []
        for shorter in _SHORTER_STEPS:
            if all(floor.is_met_by(trial.members) for floor in floors):
                break
            with showing(False):
                again = dataclasses.replace(
                    settings, learning_rate=settings.learning_rate / shorter
                )
                trial = self.train(again, rows, self.workers)
        return trial

    def _is_cheap(self, settings: TrainingSettings) -> bool:
        """Whether several fits take only seconds."""
        return defaults.work(settings, self.data) <= defaults.CHEAP_WORK

    def _with_open(self, settings: TrainingSettings, changes: dict[str, Any]) -> TrainingSettings:
        """Change only what the user left open."""
        return dataclasses.replace(
            settings,
            **{name: to for name, to in changes.items() if getattr(self.asked, name) is None},
        )


SOLVER = AdaGrad


def plan(settings: TrainingSettings, loss: str, seed: int) -> Plan:
    """How to train with settings that are all chosen. `l2` acts on the linear weights where there are no others."""
    assert (
        settings.learning_rate
        and settings.l2 is not None
        and settings.prior is not None
        and settings.epochs
    )
    has_crosses = architecture(settings.model).has_crosses(settings.n_factors)
    linear = (
        _LINEAR_RATE * settings.learning_rate,
        0.0 if has_crosses else settings.l2,
        _LINEAR_PRIOR,
    )
    rule = settings.learning_rate, settings.l2, settings.epochs, settings.prior
    patience = _PATIENCE if settings.early_stop else None
    return Plan(
        loss,
        *rule,
        patience,
        settings.negative_rate,
        seed,
        linear,
        settings.deterministic,
        settings.l1,
        settings.weight_unit,
    )


def initial_weights(
    settings: TrainingSettings,
    encoder: Encoder,
    rows: ExampleTotals,
    loss: str,
    seed: int,
    workers: Workers,
) -> Weights:
    """Random factors and the best constant, with nothing for features that training will never touch."""
    shape = defaults.shape_of(settings, encoder.n_features, encoder.n_fields)
    scale = defaults.cross_scale(rows.mean_square_norm, settings.strength)
    weights = Weights.random(shape, scale, defaults.INIT_STD, seed, workers)
    weights.factors[np.flatnonzero(rows.counts == 0)] = 0
    if loss == "logistic" or rows.offset_sum:
        weights.bias[0] = constant_bias(rows, "logit" if loss == "logistic" else "identity")
    return weights


def _merge_equal_rows(data: Dataset) -> Dataset:
    """Sort a few rows and merge equal ones, so that neither their order nor weights for repeats change the model."""
    if data.size >= MIN_ROWS_FOR_HOLDOUT or data.has_groups:
        return data
    examples, firsts = data.whole(), dict[bytes, int]()
    weights = np.zeros(examples.size)
    for row, weight in enumerate(examples.row_weights()):
        one = examples.rows.span(row, row + 1)
        parts = (
            examples.labels[row],
            one.offsets,
            one.features,
            one.token_fields(),
            one.token_values(),
        )
        weights[firsts.setdefault(b"".join(part.tobytes() for part in parts), row)] += weight
    chosen = np.array([firsts[key] for key in sorted(firsts)])
    return Dataset.of(
        examples.take(chosen)._replace(weights=weights[chosen].astype(np.float32)), len(data.counts)
    )


def _centre_bias(weights: Weights, data: Dataset, workers: Workers) -> None:
    """Shift the scores so that the mean probability over a sample of the rows is their share of positives."""
    if data.mean_label in (0, 1):
        return
    examples = data.load(
        piece for block in data.blocks(np.random.default_rng(0))[:32] for piece in block
    )
    scores, row_weights = (
        weights.score(examples.rows, workers).astype(np.float64),
        examples.row_weights(),
    )
    low, high = -40 - scores.max(), 40 - scores.min()
    for _ in range(40):
        shift = (low + high) / 2
        too_high = (
            np.average(np.exp(-np.logaddexp(0, -scores - shift)), weights=row_weights)
            > data.mean_label
        )
        low, high = (low, shift) if too_high else (shift, high)
    weights.bias[0] += shift
