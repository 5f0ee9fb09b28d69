"""From a source to a fitted model."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from factorloom._click import defaults
from factorloom._click.data.dataset import Dataset, Totals
from factorloom._click.data.sources import Source
from factorloom._click.data.target import Target
from factorloom._click.kernels.active import Shape
from factorloom._click.model import Encoder, FittedModel
from factorloom._click.models.weights import Weights
from factorloom._click.params import Roles, Settings
from factorloom._click.record import shown_loss, training_record
from factorloom._click.small_data import merge_equal_rows
from factorloom._click.solvers import gibbs
from factorloom._click.solvers.epochs import Epoch, train
from factorloom._click.solvers.resuming import continued_settings, grown_weights
from factorloom._click.solvers.shrinkage import Floor, constant_score, shrink, warn_of_shrinkage
from factorloom._click.solvers.smoothing import Smoother
from factorloom._click.training_data import Encoded, TrainingData
from factorloom._runtime.messages import notice, progress, showing
from factorloom._runtime.threads import Workers
from factorloom.errors import InputError, TrainingError

_SHORTER_STEPS = (3, 10, 30)


@dataclass(frozen=True)
class Trial:
    """One training run. Every choice in `settings` has been made."""

    settings: Settings
    data: Encoded
    members: list[Weights]
    link: str
    history: list[Epoch]
    noise_variance: float = 0.0  # that Gibbs sampling found in the standardised labels
    shrunk_loss: float | None = None  # on the validation data, if the model had to be shrunk

    @property
    def best(self) -> Epoch:
        if self.data.valid is None or not self.settings.early_stop:
            return self.history[-1]
        return min(self.history, key=lambda epoch: epoch.valid_loss or 0)

    @property
    def loss(self) -> float:
        return self.best.valid_loss or 0.0


@dataclass(frozen=True)
class Fit:
    model: FittedModel
    history: list[dict[str, Any]]  # as in the model, and with each epoch's seconds

    @classmethod
    def of(cls, model: FittedModel, epochs: list[Epoch]) -> "Fit":
        pairs = zip(model.training["history"], epochs, strict=True)
        return cls(model, [shown | {"seconds": epoch.seconds} for shown, epoch in pairs])


class Fitter:
    """Trains on one corpus, as often as the choice of settings needs."""

    def __init__(
        self, corpus: TrainingData, asked: Settings, workers: Workers, earlier: FittedModel | None = None
    ) -> None:
        self.corpus, self.workers, self._earlier = corpus, workers, earlier
        self._given = dataclasses.asdict(asked) | dataclasses.asdict(corpus.roles)
        self.asked = dataclasses.replace(asked, model=model_for(corpus.source, asked))
        target = corpus.target
        self.loss = target.loss
        if asked.negative_rate < 1 and (self.loss != "logistic" or target.impressions):
            raise InputError("`negative_rate` needs one class in each row: no regression, `impressions` or `group`")
        self.on_gain: Callable[[FittedModel], None] | None = None

    def default_trial(self) -> Trial:
        """The best of a few settings on the validation data; for large data, the first of them."""
        if self.asked.solver == "gibbs":
            return self.run(gibbs.first_choice(self.asked, self.corpus), last_use=True)
        first = defaults.first_choice(self.asked, self.corpus)
        if not self.can_search(first):
            return self.run(first, last_use=True)
        assert first.min_count
        data = self.corpus.encoded(first.min_count, first.early_stop, last_use=False)
        with progress("Choosing settings") as advance:
            best = self._best_of(defaults.first_round(self.asked, first), data, None, advance)
            best = self._best_of(defaults.second_round(self.asked, best.settings, self.corpus), data, best, advance)
        self.keep(best)
        return best

    def can_search(self, first: Settings) -> bool:
        cheap = defaults.is_cheap(first, self.corpus)
        return cheap and not self._earlier and self.corpus.can_validate(first.early_stop)

    def keep(self, best: Trial) -> None:
        """Make a checkpoint of the best trial so far, if checkpoints are wanted."""
        if self.on_gain:
            self.on_gain(self._model(best))

    def _best_of(
        self, round_: list[Settings], data: Encoded, best: Trial | None, advance: Callable[..., None]
    ) -> Trial:
        """Each trial has one thread, which is quicker than sharing them, and gives the same choice every time."""

        def attempt(settings: Settings) -> Trial:
            with showing(False), Workers(1 if len(round_) > 1 else self.workers.count) as workers:
                return self._train(settings, data, None, workers)

        for trial in self.workers.stream(attempt, round_):
            best = trial if best is None or trial.loss < best.loss else best
            advance(1, f"validation loss {self.shown(best.loss):.4f}")
        assert best
        return best

    def run(self, settings: Settings, last_use: bool = False) -> Trial:
        """Train once, with settings that are all chosen."""
        assert settings.min_count
        data = self.corpus.encoded(settings.min_count, settings.early_stop, last_use)
        return self._train(settings, data, self.on_gain if last_use else None, self.workers)

    def finish(self, trial: Trial) -> Fit:
        """Make the model. Rows that were held out are learned too, now that they have done their work."""
        guarded = not self._earlier  # One day's rows say too little about a model of many days.
        trial = self._steadied(trial) if guarded else trial
        data, members, share = trial.data, trial.members, 1.0
        constant = constant_score(data.train.mean_label, trial.link)
        if guarded and data.held_out and self._loses_on_valid(trial):
            share, loss = self._valid_floor(trial).enforce(members)
            trial = dataclasses.replace(trial, shrunk_loss=loss)
        whole = data.train + data.valid if data.held_out and data.valid else data.train
        if data.held_out and data.valid:
            if defaults.is_cheap(trial.settings, self.corpus):
                again = dataclasses.replace(trial.settings, epochs=trial.best.epoch, early_stop=False)
                members = self._train(again, Encoded(data.encoder, whole, None, False), None, self.workers).members
                shrink(members, share, constant)
            elif share == 1:
                once = dataclasses.replace(defaults.plan(trial.settings, self.loss), epochs=1)
                train(members[0], data.valid, None, once, self.workers)
        if self._needs_centring(trial.settings):
            _centre_bias(members[0], whole, self.workers)
        if guarded:
            share *= Floor.on_own_rows(whole, self.loss, trial.link, self.workers).enforce(members)[0]
        if guarded and data.valid and not data.held_out:  # Last, since centring moves the loss on them too.
            kept, loss = self._valid_floor(trial).enforce(members)
            share, trial = share * kept, dataclasses.replace(trial, shrunk_loss=loss if share * kept < 1 else None)
        if share < 1:
            warn_of_shrinkage(self.corpus.source.name, share)
        return Fit.of(self._model(dataclasses.replace(trial, members=members)), trial.history)

    def _steadied(self, trial: Trial) -> Trial:
        """A model worse than the constant one has most likely overshot, as on wide rows, so shorter steps are tried."""
        settings, data = trial.settings, trial.data
        if self.asked.learning_rate or not settings.learning_rate or not defaults.is_cheap(settings, self.corpus):
            return trial
        own = Floor.on_own_rows(data.train, self.loss, trial.link, self.workers)
        for shorter in _SHORTER_STEPS:
            if own.is_met_by(trial.members) and not self._loses_on_valid(trial):
                break
            with showing(False):
                again = dataclasses.replace(settings, learning_rate=settings.learning_rate / shorter)
                trial = self._train(again, data, None, self.workers)
        return trial

    def _loses_on_valid(self, trial: Trial) -> bool:
        return trial.data.valid is not None and trial.loss > self._valid_floor(trial).loss

    def _valid_floor(self, trial: Trial) -> Floor:
        assert trial.data.valid
        constant = constant_score(trial.data.train.mean_label, trial.link)
        return Floor(trial.data.valid, constant, self.loss, trial.link, self.workers)

    def _needs_centring(self, settings: Settings) -> bool:
        """Ranking and sampling leave the level of the scores open, and on small data the last steps leave it astray."""
        if self.loss == "softmax" or settings.negative_rate < 1:
            return True
        stepwise = self.loss == "logistic" and settings.solver == "adagrad" and not self._earlier
        return stepwise and defaults.is_cheap(settings, self.corpus)

    def _train(
        self, settings: Settings, data: Encoded, on_gain: Callable[[FittedModel], None] | None, workers: Workers
    ) -> Trial:
        if settings.solver == "gibbs":
            return Trial(settings, data, *gibbs.sample(settings, data, self.loss == "logistic", workers))
        rows, link = merge_equal_rows(data.train), self.corpus.target.link
        weights = first_weights(settings, data.encoder, rows, self.loss, workers)
        if self._earlier:
            weights.cross_scale = self._earlier.members[0].cross_scale
            grown_weights(self._earlier, data.encoder, weights)

        def checkpoint(history: list[Epoch]) -> None:
            if on_gain:
                on_gain(self._model(Trial(settings, data, [weights], link, history)))

        smoother = Smoother(data.encoder, rows.counts, 0 if self._earlier else defaults.smoothing(rows.size))
        history = train(weights, rows, data.valid, defaults.plan(settings, self.loss), workers, checkpoint, smoother)
        return Trial(settings, data, [weights], link, history)

    def shown(self, loss: Any) -> Any:
        return shown_loss(loss, self.corpus.target)

    def _model(self, trial: Trial) -> FittedModel:
        if not all(member.is_finite() for member in trial.members):
            raise TrainingError("training diverged; lower `learning_rate` or raise `l2`")
        best = dataclasses.replace(trial.best, valid_loss=trial.shrunk_loss) if trial.shrunk_loss else trial.best
        training = training_record(trial.settings, self.corpus.target, trial.history, best) | {
            "rows": self.corpus.size + (self._earlier.training.get("rows", 0) if self._earlier else 0),
            "columns": self._earlier.training.get("columns") if self._earlier else self.corpus.source.table.columns,
            "left_out": self.corpus.survey.left_out,
            "asked": self._earlier.training.get("asked", {}) if self._earlier else self._given,
        }
        if trial.noise_variance:
            training["noise_variance"] = trial.noise_variance * self.corpus.target.deviation**2
        resumable = trial.settings.solver == "adagrad"
        return FittedModel(trial.data.encoder, self.corpus.target, trial.members, trial.link, training, resumable)


def fit(
    source: Source,
    roles: Roles,
    settings: Settings,
    valid: Source | None = None,
    *,
    resume: FittedModel | None = None,
    checkpoint: Callable[[FittedModel], None] | None = None,
    choose: Callable[[Fitter], Trial] = Fitter.default_trial,
) -> Fit:
    """`resume` is a model to go on from, `checkpoint` gets the model after each gain, and `choose` picks settings."""
    settings = continued_settings(resume, settings, roles) if resume else settings
    model_for(source, settings)
    with Workers(settings.threads) as workers:
        corpus = TrainingData(source, roles, valid, settings.seed, workers, resume)
        announce(corpus.size, corpus.weightless, corpus.target, corpus.survey.roles())
        fitter = Fitter(corpus, settings, workers, resume)
        fitter.on_gain = checkpoint
        return fitter.finish(choose(fitter))


def first_weights(settings: Settings, encoder: Encoder, rows: Totals, loss: str, workers: Workers) -> Weights:
    """Random factors and the best constant, with nothing for features that training will never touch."""
    assert settings.model and settings.n_factors is not None
    order = settings.order if settings.model == "hofm" else 2
    shape = Shape(settings.model, encoder.n_features, encoder.n_fields, settings.n_factors, order)
    scale = defaults.cross_scale(rows.mean_square_norm, settings.strength or 1)
    weights = Weights.random(shape, scale, defaults.DEVIATION, settings.seed, workers)
    weights.factors[np.flatnonzero(rows.counts == 0)] = 0
    if loss == "logistic":
        weights.bias[0] = constant_score(rows.mean_label, "logit")
    return weights


def announce(rows: int, weightless: int, target: Target, roles: dict[str, list[str]]) -> None:
    meaning = f"the positive class is {target.classes[1]!r} ({target.mean:.1%})" if target.classes else "regression"
    notice(f"Read {rows:,} rows. Label {target.label!r}: {meaning}.")
    if weightless:
        notice(f"Dropped {weightless:,} rows with no weight or no impressions")
    for role, columns in roles.items():
        notice(
            f"  {role}: {', '.join(columns[:50])}" + (f" and {len(columns) - 50:,} more" if len(columns) > 50 else "")
        )


def model_for(source: Source, settings: Settings) -> str:
    if settings.model in ("ffm", "fwfm") and not source.has_fields:
        raise InputError(
            f"{source.name} is sparse and its fields are missing, which {settings.model} needs; use `model='fm'`, "
            "or give fields (libffm text, or the fields parameter for a SciPy matrix)"
        )
    return settings.model or ("ffm" if source.has_fields and settings.solver != "gibbs" else "fm")


def _centre_bias(weights: Weights, data: Dataset, workers: Workers) -> None:
    """Shift the scores so that the mean probability over a sample of the rows is their share of positives."""
    examples = data.load(piece for block in data.blocks(np.random.default_rng(0))[:32] for piece in block)
    scores, row_weights = weights.score(examples.rows, workers).astype(np.float64), examples.row_weights()
    low, high = -40 - scores.max(), 40 - scores.min()
    for _ in range(40):
        shift = (low + high) / 2
        too_high = np.average(np.exp(-np.logaddexp(0, -scores - shift)), weights=row_weights) > data.mean_label
        low, high = (low, shift) if too_high else (shift, high)
    weights.bias[0] += shift
