"""The AdaGrad solver: its default settings, a short search, and the final fit on all rows."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from factorloom._fm.basis import Basis
from factorloom._fm.data.dataset import Dataset, ExampleTotals
from factorloom._fm.data.target import Target
from factorloom._fm.losses import get_loss
from factorloom._fm.losses.links import LOG
from factorloom._fm.model import Encoder
from factorloom._fm.models.base import architecture
from factorloom._fm.models.weights import Weights, require_room
from factorloom._fm.params import TrainingSettings
from factorloom._fm.solvers import defaults
from factorloom._fm.solvers.base import Solver, Trial
from factorloom._fm.solvers.calibration import calibrate_bias
from factorloom._fm.solvers.epochs import LinearPlan, Plan, train
from factorloom._fm.solvers.resuming import warm_start
from factorloom._fm.solvers.shrinkage import (
    ConstantBaseline,
    constant_biases,
    shrink,
    shrink_on_validation,
)
from factorloom._fm.solvers.smoothing import Smoother
from factorloom._fm.training_data import MANY_ROWS, MIN_ROWS_FOR_HOLDOUT, EncodedSplit
from factorloom._fm.training_record import Epoch
from factorloom._runtime.messages import progress, showing
from factorloom._runtime.threads import Workers
from factorloom._runtime.wording import Message
from factorloom._search import Grid, GridPoint, coordinate_search
from factorloom.errors import InputError

_LEARNING_RATE = 0.07
_MAX_EPOCHS = 100
_EPOCHS_WITHOUT_VALIDATION = 5
_PATIENCE = 2
_LINEAR_RATE_FACTOR = 0.5  # times the factors' learning rate
_LINEAR_PRIOR = 3.0

# The search tries these penalties. `l2` suits data whose signal is in the crosses of frequent
# values, and `prior` suits data with many rare values.
_PENALTIES: list[dict[str, float]] = [
    {"l2": 0.0, "prior": 0.5},
    {"l2": 0.003, "prior": 0.0},
    {"l2": 0.0, "prior": 3.0},
    {"l2": 0.01, "prior": 0.1, "strength": 2.5},
]
# It also multiplies the learning rate and the strength by these.
_MULTIPLIERS = (0.5, 2.0)
# A fit that is worse than a constant is repeated with its learning rate divided by these.
_RATE_DIVISORS = (3, 10, 30)

# These estimate the cost of a search.
_TYPICAL_TRIALS = 8
_TYPICAL_EPOCHS = 10
_FEWEST_EPOCHS = 4


class AdaGrad(Solver):
    resumable = True
    tunable = True

    def default_settings(self) -> TrainingSettings:
        asked = self.asked
        loss = get_loss(self.data.target.loss)
        can_drop_negatives = loss.allows_negative_sampling and not self.data.target.impressions
        if asked.negative_rate < 1 and not can_drop_negatives:
            raise InputError(
                Message(
                    "`negative_rate` needs one of two classes in each row: no regression, "
                    "third class, `impressions` or `group`"
                )
            )
        chosen = {
            "learning_rate": _LEARNING_RATE,
            "l2": 0.0,
            # If the user gave `l2`, it is the only penalty on the factors.
            "prior": loss.default_prior if asked.l2 is None else 0.0,
            "strength": 1.0,
            "epochs": self._default_epochs(),
        }
        settings = self._unless_asked(asked, chosen)
        return dataclasses.replace(settings, n_factors=defaults.n_factors(asked, self.data))

    def _default_epochs(self) -> int:
        if self.asked.early_stop and self.data.can_validate(True):
            return _MAX_EPOCHS
        if self.earlier:
            return 1
        if self.data.size < MIN_ROWS_FOR_HOLDOUT:
            return _MAX_EPOCHS
        return _EPOCHS_WITHOUT_VALIDATION

    def affordable(self, settings: TrainingSettings | None, work: float) -> TrainingSettings | None:
        """Without settings, the work must cover a search. A single fit may lose some epochs."""
        trials = 1 if settings else _TYPICAL_TRIALS
        settings = settings or self.default_settings()
        epochs = int(work / trials / self.epoch_work(settings))
        if epochs < (_FEWEST_EPOCHS if trials == 1 else _TYPICAL_EPOCHS):
            return None
        return dataclasses.replace(settings, epochs=min(epochs, settings.epochs or epochs))

    def can_search(self, settings: TrainingSettings) -> bool:
        """Return whether there is the time and the validation data to compare several settings."""
        if self.earlier or not self._is_cheap(settings):
            return False
        return self.data.can_validate(settings.early_stop)

    def select(self) -> Trial:
        """If a fit takes only seconds, return the best of a few settings on the validation rows."""
        settings = self.default_settings()
        if not self.can_search(settings):
            return super().select()
        best = self._retry_with_shorter_steps(self._search(settings))
        if self.on_improvement:
            self.on_improvement(best)
        return best

    def _search(self, start: TrainingSettings) -> Trial:
        rows = self.data.encoded(start.early_stop)
        grid = self._search_grid(start)
        best: Trial | None = None

        def train_at(point: GridPoint, threads: int) -> Trial:
            with showing(False), Workers(threads) as workers:
                return self.train(self._settings_at(point, start), rows, workers)

        def score_points(points: list[GridPoint]) -> Iterator[float]:
            nonlocal best
            # One thread for each trial is faster than sharing them, and is reproducible.
            threads = 1 if len(points) > 1 else self.workers.count
            for trial in self.workers.stream(lambda point: train_at(point, threads), points):
                if best is None or trial.loss < best.loss:
                    best = trial
                advance(1, f"validation loss {self.data.target.shown_loss(best.loss):.4f}")
                yield -trial.loss

        first_point = {name: 0 if name == "penalty" else 1.0 for name in grid}
        with progress("Choosing settings") as advance:
            coordinate_search(first_point, grid, score_points, rounds=1, all_at_once=True)
        assert best
        return best

    def _search_grid(self, start: TrainingSettings) -> Grid:
        """Return the values to try: positions in `_PENALTIES`, and multipliers of settings."""
        grid: dict[str, Any] = {}
        has_crosses = _has_crosses(start)
        if has_crosses and self.asked.l2 is None:
            grid["penalty"] = range(len(_PENALTIES))
        if defaults.work(start, self.data) <= defaults.SLIGHT_WORK:
            if has_crosses and self.asked.strength is None:
                grid["strength"] = _MULTIPLIERS
            if self.asked.learning_rate is None:
                grid["learning_rate"] = _MULTIPLIERS
        return grid

    def _settings_at(self, point: GridPoint, start: TrainingSettings) -> TrainingSettings:
        multipliers = dict(point)
        settings = start
        if "penalty" in multipliers:
            settings = self._unless_asked(start, _PENALTIES[multipliers.pop("penalty")])
        scaled = {name: getattr(settings, name) * by for name, by in multipliers.items()}
        return dataclasses.replace(settings, **scaled)

    def train(
        self,
        settings: TrainingSettings,
        rows: EncodedSplit,
        workers: Workers,
        checkpoints: bool = False,
    ) -> Trial:
        target = self.data.target
        examples = _merge_equal_rows(rows.train)
        heads = initial_weights(settings, rows.space, examples, target, self.seed, workers)
        if self.earlier:
            for head, earlier in zip(heads, self.earlier.members, strict=True):
                warm_start(head, earlier, np.arange(self.earlier.encoder.n_features))

        def checkpoint(history: list[Epoch]) -> None:
            if checkpoints and self.on_improvement:
                self.on_improvement(Trial(settings, rows, heads, target.link, history))

        is_smoothed = not (self.earlier or self.takes_l1 or rows.basis)
        smoother = Smoother(rows.encoder, examples) if is_smoothed else None
        history = train(
            heads,
            examples,
            rows.valid,
            self._plan(settings),
            workers,
            on_improvement=checkpoint,
            after_epoch=smoother,
        )
        self.work_done += len(history) * self.epoch_work(settings)
        return Trial(settings, rows, heads, target.link, history)

    def _plan(self, settings: TrainingSettings) -> Plan:
        loss = self.data.target.loss
        is_costly = self.data.size >= MANY_ROWS and not self._is_cheap(settings)
        is_plain = not (self.earlier or settings.averaged or get_loss(loss).is_grouped)
        is_large = is_costly and is_plain
        return dataclasses.replace(plan(settings, loss, self.seed), is_large=is_large)

    def finish(self, trial: Trial) -> Trial:
        if not (self.earlier or self.can_search(trial.settings)):  # A search has done this.
            trial = self._retry_with_shorter_steps(trial)
        if trial.data.held_out and trial.data.valid:
            trial = self._learn_held_out_rows(trial)
        if self._needs_calibration(trial.settings):
            rows = trial.data.learned_rows
            calibrate_bias(trial.members[0], rows, self.data.target.loss, self.workers)
        return trial

    def _learn_held_out_rows(self, trial: Trial) -> Trial:
        """Refit on all rows if that is cheap. Otherwise make one pass over the held-out ones."""
        rows = trial.data
        assert rows.valid
        target = self.data.target
        if not self.earlier:
            trial = shrink_on_validation(trial, target, self.workers)
        if self._is_cheap(trial.settings):
            fixed = dataclasses.replace(trial.settings, epochs=trial.best.epoch, early_stop=False)
            all_rows = EncodedSplit(rows.encoder, rows.learned_rows, None, False)
            members = self.train(fixed, all_rows, self.workers).members
            shrink(members, trial.shrink_factor, constant_biases(target, rows.train, trial.link))
            return dataclasses.replace(trial, members=members)
        if trial.shrink_factor == 1:
            one_pass = dataclasses.replace(self._plan(trial.settings), epochs=1)
            train(trial.members, rows.valid, None, one_pass, self.workers)
        return trial

    def _needs_calibration(self, settings: TrainingSettings) -> bool:
        loss = get_loss(self.data.target.loss)
        if loss.is_grouped or settings.negative_rate < 1:
            return True  # Ranking and sampling leave the level of the scores undetermined.
        # The last few steps can move the bias noticeably, on small data or through `exp`.
        is_sensitive = self._is_cheap(settings) or loss.link is LOG
        return loss.calibrates_bias and is_sensitive and not self.earlier

    def _retry_with_shorter_steps(self, trial: Trial) -> Trial:
        """A model that is worse than a constant has most likely overshot, as on wide rows."""
        settings = trial.settings
        if self.asked.learning_rate or not settings.learning_rate or not self._is_cheap(settings):
            return trial
        rows = trial.data
        target = self.data.target
        baselines = [
            ConstantBaseline.on_training_rows(rows.train, target, trial.link, self.workers)
        ]
        if rows.valid:
            baselines.append(ConstantBaseline.on_validation(trial, target, self.workers))
        for divisor in _RATE_DIVISORS:
            if all(baseline.is_matched_by(trial.members) for baseline in baselines):
                break
            slower = dataclasses.replace(settings, learning_rate=settings.learning_rate / divisor)
            with showing(False):
                trial = self.train(slower, rows, self.workers)
        return trial

    def _is_cheap(self, settings: TrainingSettings) -> bool:
        return defaults.work(settings, self.data) <= defaults.CHEAP_WORK

    def _unless_asked(
        self, settings: TrainingSettings, changes: Mapping[str, Any]
    ) -> TrainingSettings:
        """Apply the changes, except to settings that the user gave."""
        allowed = {name: new for name, new in changes.items() if getattr(self.asked, name) is None}
        return dataclasses.replace(settings, **allowed)


SOLVER = AdaGrad


def plan(settings: TrainingSettings, loss: str, seed: int) -> Plan:
    """Return the plan of training for settings in which every choice has been made."""
    assert settings.learning_rate and settings.epochs
    assert settings.l2 is not None and settings.prior is not None
    linear = LinearPlan(
        learning_rate=_LINEAR_RATE_FACTOR * settings.learning_rate,
        l2=0.0 if _has_crosses(settings) else settings.l2,  # `l2` is for the crosses, if any.
        prior=_LINEAR_PRIOR,
    )
    return Plan(
        loss=loss,
        learning_rate=settings.learning_rate,
        l2=settings.l2,
        epochs=settings.epochs,
        prior=settings.prior,
        patience=_PATIENCE if settings.early_stop else None,
        negative_rate=settings.negative_rate,
        seed=seed,
        linear=linear,
        deterministic=settings.deterministic,
        l1=settings.l1,
        weight_unit=settings.weight_unit,
        averaged=settings.averaged,
    )


def initial_weights(
    settings: TrainingSettings,
    space: Encoder | Basis,
    rows: ExampleTotals,
    target: Target,
    seed: int,
    workers: Workers,
) -> list[Weights]:
    """Return heads with random factors and the best constant. Features that no row has are zero."""
    shape = defaults.shape_of(settings, space.n_features, space.n_fields)
    scale = defaults.cross_scale(rows.mean_square_norm, settings.strength)
    require_room(shape, target.n_heads)
    heads = []
    for number, bias in enumerate(constant_biases(target, rows, target.link)):
        head = Weights.random(shape, scale, defaults.INIT_STD, seed + number, workers)
        head.factors[np.flatnonzero(rows.counts == 0)] = 0
        head.bias[0] = bias
        heads.append(head)
    return heads


def _has_crosses(settings: TrainingSettings) -> bool:
    return architecture(settings.model).has_crosses(settings.n_factors)


def _merge_equal_rows(data: Dataset) -> Dataset:
    """Sort a very small data set, and merge its equal rows by adding their weights.

    The model is then the same in any row order, and whether a row is repeated or weighted.
    """
    if data.size >= MIN_ROWS_FOR_HOLDOUT or data.has_groups:
        return data
    examples = data.whole()
    first_row_with: dict[bytes, int] = {}
    weights = np.zeros(examples.size)
    for number, weight in enumerate(examples.row_weights()):
        row = examples.rows.span(number, number + 1)
        label = examples.labels[number]
        parts = (label, row.offsets, row.features, row.token_fields(), row.token_values())
        key = b"".join(part.tobytes() for part in parts)
        weights[first_row_with.setdefault(key, number)] += weight
    kept = np.array([first_row_with[key] for key in sorted(first_row_with)])
    merged = examples.take(kept)._replace(weights=weights[kept].astype(np.float32))
    return Dataset.of(merged, len(data.counts))
