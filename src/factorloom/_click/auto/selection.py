"""What `auto` tries, within its budget, and what it keeps.

The budget is counted in work, not by the clock, so that a seed gives the same model on any machine.
"""

import dataclasses
import math
import time
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from factorloom._click.auto.members import BlendMember, Pooling
from factorloom._click.auto.merging import merged, truncated
from factorloom._click.auto.stacking import blend_loss, stack
from factorloom._click.tuning import tuned
from factorloom._fm.data.dataset import Dataset
from factorloom._fm.models.base import architecture
from factorloom._fm.models.weights import Weights, table_bytes
from factorloom._fm.params import AUTO, AUTO_SECONDS, TrainingSettings
from factorloom._fm.registry import BLENDED, MODELS, SOLVERS
from factorloom._fm.solvers import defaults
from factorloom._fm.solvers.base import Solver, Trial, solver_class
from factorloom._fm.solvers.shrinkage import ConstantBaseline
from factorloom._fm.training_data import EncodedSplit
from factorloom._fm.training_record import TriedModel
from factorloom._runtime.messages import notice, progress, showing
from factorloom._runtime.threads import single_threaded_blas
from factorloom.errors import InputError, TrainingError

_WORK_A_SECOND = 1.5e9  # on one core
_FINEST, _MIN_COUNTS = 2, (5, 15)
_LEAST_POOLED = 0.005  # of the tokens, for a coarser vocabulary to be worth a fit
_MORE_SEEDS, _SAMPLERS_PARTS = 3, 3
_RANKS = (4, 8, 16, 32, 64)
_BLEND_BYTES = 2**27
_MERGING_LOSS = 2e-4  # relative: what fewer factors may cost
_VALID_ROWS, _SAMPLE_ROWS, _SAMPLE_EPOCHS = 50_000, 100_000, 2
_TRIED = "  {model} by {solver}, k {n_factors}, min count {min_count}: loss {valid_loss:.4f}, weight {weight:.2f}"
_SAMPLE_MARGIN = 0.005  # A sample flatters the simpler model.


def is_automatic(asked: TrainingSettings) -> bool:
    """Naming a model, a solver or a setting of theirs asks for one fit."""
    neutral = {
        "model",
        "tune",
        "trials",
        "time_budget",
        "deterministic",
        "sampled_rate",
        "half_life",
        "strict",
    }
    return asked.changed().keys() <= neutral and asked.model in (None, AUTO)


class Selection:
    """`usual` is the solver of the default model. A blend is merged into a model of that kind."""

    def __init__(self, usual: Solver) -> None:
        self._usual, self._data, self._loss = usual, usual.data, usual.data.target.loss
        seconds = None if usual.asked.tune else usual.asked.time_budget
        self._work_left = (seconds or AUTO_SECONDS) * _WORK_A_SECOND
        self._deadline = (
            time.monotonic() + seconds if seconds and not usual.asked.deterministic else math.inf
        )
        self._members: list[BlendMember] = []
        self.tried: list[TriedModel] = []  # for the model's record

    def best(self) -> Trial:
        """The finished trial."""
        first = self._usual.default_settings()
        if (
            self._data.can_validate(True)
            and defaults.work(first, self._data) <= defaults.CHEAP_WORK
        ):
            if not self._data.roles.min_count:  # The encoder is the finest that any member needs.
                self._data.min_count = min(self._data.min_count, _FINEST)
            self._rows = self._data.encoded(True)
            if self._rows.valid:
                self._valid = _sample(self._rows.valid, _VALID_ROWS).whole()
                return self._announced(self._blend())
        solver = self._best_on_a_sample() if self._data.can_validate(True) else self._usual
        return self._announced(
            solver.finish(tuned(solver) if solver.asked.tune else solver.select())
        )

    def _blend(self) -> Trial:
        with progress("Trying models") as self._advance, showing(False):
            self._try_all()
        shares = self._stack()
        if self._usual.asked.tune:
            shares = self._tuned(shares)
        usual, members = self._members[0], self._members
        losses = [blend_loss(member.scores, self._valid, self._loss) for member in members]
        loss = blend_loss(self._scores() @ shares, self._valid, self._loss)
        beats_constant = (
            loss < ConstantBaseline.on_validation(usual.trial, self._loss, self._usual.workers).loss
        )
        with progress("Blending"), showing(False):
            finished = usual.finished(self._valid.rows)
            kept = [
                (share, finished if member is usual else member.finished(self._valid.rows))
                for share, member in zip(shares, members, strict=True)
                if share and beats_constant
            ]
            weights, cost = (
                self._merged(kept, finished.weights, loss)
                if kept and len(members) > 1
                else (None, math.inf)
            )
        if weights is None or cost > max(losses[0] - loss, 2 * _MERGING_LOSS * loss):
            shares, trial = (
                np.arange(len(members)) == 0,
                dataclasses.replace(finished.trial, data=self._rows),
            )
        else:
            settings = dataclasses.replace(usual.trial.settings, n_factors=weights.shape.factors)
            loss = (
                loss
                if self._rows.held_out
                else blend_loss(weights.score(self._valid.rows), self._valid, self._loss)
            )
            trial = Trial(
                settings,
                self._rows,
                [weights],
                usual.trial.link,
                usual.trial.history,
                final_loss=loss,
            )
        for member, member_loss, share in zip(members, losses, shares, strict=True):
            self._record(member.trial.settings, member.pooling.min_count, member_loss, share)
        return trial

    def _try_all(self) -> None:
        """The likeliest gains come first, since the budget may end at any point."""
        poolings = [
            Pooling(self._data, count)
            for count in dict.fromkeys(
                [self._data.min_count, *_MIN_COUNTS * (not self._data.roles.min_count)]
            )
        ]
        poolings = poolings[:1] + [
            each for before, each in pairwise(poolings) if each.share - before.share > _LEAST_POOLED
        ]
        usual = [each for each in poolings if each.min_count <= self._data.default_min_count][-1]
        self._add(
            self._solver(usual, self._usual.asked.model), usual, lambda solver: solver.select()
        )
        if self._usual.on_improvement:
            self._usual.on_improvement(self._members[0].trial)
        for model, solver in BLENDED:
            suits = self._data.source.has_fields or not architecture(model).needs_fields
            if suits and (model, solver) != (self._usual.asked.model, self._usual.asked.solver):
                self._attempt(self._solver(usual, model, solver), usual)
        searched = list(self._members)
        for pooling in (each for each in poolings if each is not usual):
            for member in self._by_share(searched):
                self._repeat(member, pooling)
        for _ in range(_MORE_SEEDS):
            for member in self._by_share([each for each in searched if each.solver.tunable])[:1]:
                self._repeat(member, member.pooling)

    def _solver(self, pooling: Pooling, model: str | None, solver: str = SOLVERS[0]) -> Solver:
        """Each member has a seed of its own, so that their errors differ.

        Threads do not share its epochs, or the machine's load would change its weights and so the choice of members.
        """
        asked = TrainingSettings(model=model, solver=solver, deterministic=True)
        return solver_class(solver)(
            pooling.data, asked, self._usual.seed + len(self._members), self._usual.workers
        )

    def _repeat(self, member: BlendMember, pooling: Pooling) -> None:
        settings = member.trial.settings
        self._attempt(self._solver(pooling, settings.model, settings.solver), pooling, settings)

    def _attempt(
        self, solver: Solver, pooling: Pooling, settings: TrainingSettings | None = None
    ) -> None:
        """Add a member with these settings, or with the solver's own choice, if there is work left for it."""
        left = self._work_left / (1 + self._rows.held_out)
        try:
            if time.monotonic() < self._deadline and (
                affordable := solver.affordable(settings, left)
            ):
                chooses = settings is None and solver.tunable
                self._add(
                    solver,
                    pooling,
                    lambda each: (
                        each.select()
                        if chooses
                        else each.train(affordable, pooling.data.encoded(True), each.workers)
                    ),
                )
        except (
            InputError,
            TrainingError,
        ):  # It does not suit this loss or this memory, or it diverged.
            return

    def _add(self, solver: Solver, pooling: Pooling, train: Callable[[Solver], Trial]) -> None:
        self._members.append(BlendMember.of(solver, pooling, train(solver), self._valid.rows))
        last = self._members[-1].trial
        self._work_left -= (
            solver.work_done
            + self._rows.held_out * last.best.epoch * solver.epoch_work(last.settings)
        )
        self._advance(
            1,
            f"{last.settings.model}, validation loss {self._data.target.shown_loss(last.loss):.4f}",
        )

    def _scores(self) -> np.ndarray:
        return np.column_stack([member.scores for member in self._members]).astype(np.float64)

    def _stack(self) -> np.ndarray:
        """Each kind of model starts with one part, however often it was fitted, and a mean of samples with more."""
        kinds = [
            (member.trial.settings.model, member.trial.settings.solver) for member in self._members
        ]
        parts = [1 if member.solver.tunable else _SAMPLERS_PARTS for member in self._members]
        shares = stack(
            self._scores(), self._valid, self._loss, np.divide(parts, list(map(kinds.count, kinds)))
        )
        return (
            shares / shares.sum() if self._data.roles.offset else shares
        )  # Each score holds the offset.

    def _by_share(self, members: list[BlendMember]) -> list[BlendMember]:
        """Those of these members that have a part in the blend so far, the largest first."""
        shares = dict(zip(self._members, self._stack(), strict=True))
        return sorted(filter(shares.get, members), key=shares.__getitem__, reverse=True)

    def _tuned(self, shares: np.ndarray) -> np.ndarray:
        """Search on from the member with the largest share. What is found joins the blend only if that helps."""
        start = self._members[
            int(np.argmax(shares * [member.solver.tunable for member in self._members]))
        ]
        solver = dataclasses.replace(
            start.solver,
            asked=dataclasses.replace(self._usual.asked, model=start.solver.asked.model),
        )
        if (found := tuned(solver, start.trial)) is start.trial:
            return shares
        self._members.append(BlendMember.of(solver, start.pooling, found, self._valid.rows))
        return min(
            np.append(shares, 0),
            self._stack(),
            key=lambda each: blend_loss(self._scores() @ each, self._valid, self._loss),
        )

    def _merged(
        self, kept: list[tuple[float, BlendMember]], usual: Weights, loss: float
    ) -> tuple[Weights, float]:
        """The blend with the fewest factors that keep its scores, and about how much loss their rounding adds."""
        terms, rows = [(share, member.weights) for share, member in kept], self._rows
        wanted = sum(share * member.scores for share, member in kept)
        curvature = (
            1.0 if self._loss == "squared" else 1 / (2 + 2 * np.cosh(np.clip(wanted, -30, 30)))
        )
        room = max(_BLEND_BYTES, table_bytes(usual.shape))
        ranks = [
            rank for rank in _RANKS if table_bytes(usual.shape._replace(factors=rank)) <= room
        ] or [usual.shape.factors]
        with single_threaded_blas():
            shape = usual.shape._replace(factors=ranks[-1])
            whole = merged(
                terms,
                shape,
                usual.cross_scale,
                rows.encoder,
                rows.learned_rows.counts,
                self._usual.workers,
            )
        for rank in ranks:
            weights = whole if rank == ranks[-1] else truncated(whole, rank)
            cost = float(np.mean(curvature * (weights.score(self._valid.rows) - wanted) ** 2) / 2)
            if cost <= _MERGING_LOSS * loss:
                break
        # With the default model's accumulators, training can go on from the blend.
        weights.squares[:], weights.rarity[:], weights.bias[1] = (
            usual.squares,
            usual.rarity,
            usual.bias[1],
        )
        return weights, cost

    def _best_on_a_sample(self) -> Solver:
        """Large data gets one model: the default, unless the next that any solver can train is clearly better."""
        rows, usual = self._data.encoded(True, last_use=True), self._usual
        other = next(name for name in MODELS if architecture(name).is_plain_fm)
        if other == usual.asked.model or not rows.valid:
            return usual
        solvers = [
            usual,
            dataclasses.replace(usual, asked=dataclasses.replace(usual.asked, model=other)),
        ]
        sample = EncodedSplit(
            rows.encoder,
            _sample(rows.train, _SAMPLE_ROWS),
            _sample(rows.valid, _VALID_ROWS // 2),
            False,
        )
        settings = [
            dataclasses.replace(each.default_settings(), epochs=_SAMPLE_EPOCHS, early_stop=False)
            for each in solvers
        ]
        with progress("Choosing a model on a sample"), showing(False):
            histories = [usual.train(each, sample, usual.workers).history for each in settings]
        losses = [min(epoch.valid_loss or 0.0 for epoch in history) for history in histories]
        chosen = int(losses[1] < losses[0] * (1 - _SAMPLE_MARGIN))
        for position, each in enumerate(settings):
            self._record(each, self._data.min_count, losses[position], position == chosen)
        return solvers[chosen]

    def _record(
        self, settings: TrainingSettings, min_count: int, loss: float, share: float
    ) -> None:
        assert settings.model and settings.n_factors is not None
        tried = TriedModel(
            model=settings.model,
            solver=settings.solver,
            n_factors=settings.n_factors,
            min_count=min_count,
            valid_loss=self._data.target.shown_loss(loss),
            weight=round(float(share), 3),
        )
        self.tried.append(tried)

    def _announced(self, trial: Trial) -> Trial:
        for each in self.tried:
            notice(_TRIED.format(**vars(each)))
        if self.tried:
            kept = sum(each.weight > 0 for each in self.tried)
            what = f"a blend of {kept}, merged into one" if kept > 1 else "one"
            notice(
                f"Of these {len(self.tried)}, kept {what} {trial.settings.model}, k {trial.settings.n_factors}."
            )
        return trial


def _sample(data: Dataset, rows: int) -> Dataset:
    return (
        data
        if data.size <= rows
        else Dataset.of(
            data.load(piece for block in data.sample(rows) for piece in block), len(data.counts)
        )
    )
