"""A model in the middle of continued training. A batch costs what its rows cost, however large the model is."""

import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np

from factorloom._click.online.ageing import evicted, fade
from factorloom._click.online.anchoring import learn_anchored
from factorloom._click.online.guard import Guard
from factorloom._click.online.newcomers import Newcomer, Newcomers, Strangers
from factorloom._fm.data.labels import query_codes
from factorloom._fm.data.outliers import LabelSummary, clip_outliers
from factorloom._fm.data.rows import EncodedRows, Examples, make_examples
from factorloom._fm.data.sources import Source
from factorloom._fm.data.target import clip_to_known_range
from factorloom._fm.encoding.fields import FieldFeatures
from factorloom._fm.encoding.profile import N_STATES, Profile
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.kernels.active import RARITY
from factorloom._fm.kernels.hot_rows import new_hot_rows
from factorloom._fm.model import FittedModel
from factorloom._fm.models.passes import train_rows
from factorloom._fm.models.weights import Weights
from factorloom._fm.params import TrainingSettings
from factorloom._fm.solvers.adagrad import plan
from factorloom._fm.solvers.defaults import INIT_STD
from factorloom._fm.solvers.epochs import loss_sums, pass_constants
from factorloom._fm.solvers.resuming import warm_start
from factorloom._runtime.factorize import Interner
from factorloom._runtime.kernel import bare_kernel
from factorloom._runtime.messages import warn
from factorloom._runtime.threads import Workers
from factorloom._tables import Batch

_LEAST_SPARE_ROWS = 512
_FADES_IN_A_HALF_LIFE = 16
_SLACK = 1.25  # Limits hold exactly in a finished model, and within this factor between batches.


class Lesson(NamedTuple):
    """A batch, as the model saw it before learning from it."""

    batch: Batch
    examples: Examples
    cells: list[FieldFeatures]
    strangers: list[Strangers]
    labels: np.ndarray  # as they were given, less strays
    profile: Profile
    loss_sums: tuple[float, float]


class Learner:
    """It works on a copy of a model. Its scores are those of the log, however that was sampled."""

    def __init__(
        self, start: FittedModel, settings: TrainingSettings, guard: Guard | None = None
    ) -> None:
        self.start, self.settings, self.target = start, settings, start.target
        self.guard, self.backlog = guard or Guard(start.profile), start.backlog.copy()
        self.record = start.training
        self.clock = self._faded_at = self.record.rows or 0
        self.latest, self.last_loss = 0, 0.0  # the rows and the training loss of the last batch
        self._unit, self._sampled_rate = settings.weight_unit, settings.sampled_rate or 1.0
        self._newcomers, self._kinds, self._longest = None, start.encoder.feature_states, 0
        if isinstance(start.encoder, TableEncoder):
            self._newcomers = Newcomers(
                start.encoder, self.backlog, self.record.settings["min_count"]
            )
        self._weights = start.shifted(-math.log(self._sampled_rate)).members[0]
        self._weights.feature_state = {
            "last_seen": np.full(start.encoder.n_features, self.clock, np.float32)
        } | self._weights.feature_state
        self._make_room(start.encoder.n_features)

    @property
    def columns(self) -> list[str]:
        """Of the fields."""
        return [field.column for field in self._newcomers.encoder.fields] if self._newcomers else []

    @property
    def is_overgrown(self) -> bool:
        """Whether a fresh learner would be quicker, or is needed to evict values."""
        known = self.start.encoder.n_features
        joined, limit = (
            self._newcomers.size - known if self._newcomers else 0,
            self.record.settings.get("max_features"),
        )
        return joined > (_SLACK - 1) * (limit or max(known, 20 * _LEAST_SPARE_ROWS))

    def read(
        self, batch: Batch, labels: np.ndarray, weights: np.ndarray | None, source: Source
    ) -> Lesson:
        """It changes nothing."""
        cells, strangers = self._newcomers.look_up(batch) if self._newcomers else ([], [])
        rows = self._assembled(batch, cells)
        labels = (
            labels if self.target.is_classification else self._tamed(labels, weights, source.name)
        )
        queries = (
            query_codes(batch, source.require(self.target.group), Interner())
            if self.target.group
            else None
        )
        examples = make_examples(rows, self.target.standardise(labels), weights, queries)
        scores = self._weights.score(rows)
        by_query = slice(None) if queries is None else np.argsort(queries, kind="stable")
        sums = loss_sums(
            scores[by_query],
            examples if queries is None else examples.take(by_query),
            self.target.loss,
        )  # type: ignore[arg-type]
        profile = Profile.of(rows, labels, examples.row_weights(), self._kinds, self._sampled_rate)
        return Lesson(batch, examples, cells, strangers, labels, profile, sums)

    def admit(self, lesson: Lesson) -> Examples:
        """Count the batch's values, and let its time pass. Gives its rows, with the values that have joined."""
        examples, self.latest = lesson.examples, lesson.examples.size
        self._unit = self._unit or float(examples.row_weights().mean())
        if self.target.bounds:
            ends = [*self.target.bounds, float(lesson.labels.min()), float(lesson.labels.max())]
            self.target = dataclasses.replace(self.target, bounds=[min(ends), max(ends)])
        if examples.weights.size or self._unit != 1:
            examples = examples._replace(weights=examples.row_weights() / np.float32(self._unit))
        repeats = examples.weights.round().clip(1, 255) if examples.weights.size else None
        if self._newcomers and (
            arrivals := self._newcomers.admit(lesson.cells, lesson.strangers, repeats)
        ):
            self._seat(arrivals, self._newcomers.size)
            examples = examples._replace(rows=self._assembled(lesson.batch, lesson.cells))
        self.backlog.trim(self.record.settings.get("max_features"), _SLACK)
        self.clock += examples.size
        self._weights.feature_state["last_seen"][examples.rows.features] = self.clock
        if (
            life := self.settings.half_life
        ) and self.clock - self._faded_at >= life / _FADES_IN_A_HALF_LIFE:
            fade(self._weights, 0.5 ** ((self.clock - self._faded_at) / life))
            self._faded_at = self.clock
        return examples

    def learn(self, examples: Examples, seed: int) -> None:
        """FTRL is made for one plain pass."""
        weights, random = self._weights, np.random.default_rng([seed, self.clock])
        step, buffers = (
            pass_constants(
                plan(dataclasses.replace(self.settings, epochs=1), self.target.loss, seed), weights
            ),
            (*self._buffers(examples.rows), self._no_hot_rows),
        )
        _count_uses(weights.table, weights.tail + RARITY, examples.rows.features)
        if self.settings.l1 is None:
            loss = learn_anchored(weights, buffers, examples, step, random)
        else:
            loss = train_rows(
                *buffers,
                weights.table,
                weights.bias,
                examples,
                random.permutation(examples.size),
                step,
            )
        self.last_loss = loss / float(examples.row_weights().sum())

    def model(self, within_limits: bool = True) -> FittedModel:
        """The model as it is now. It shares no weights with the learner."""
        encoder: Any = self.start.encoder
        encoder, rows = (
            self._newcomers.merged()
            if self._newcomers
            else (encoder, np.arange(encoder.n_features))
        )
        training = dataclasses.replace(
            self.record,
            rows=self.clock,
            profile=self.guard.history.record(),
            weight_unit=self._unit or self.record.weight_unit,
        )
        backlog, members = self.backlog.copy(), [self._weights.subset(rows)]
        if limit := training.settings.get("max_features"):
            backlog.trim(limit)
        model = FittedModel(
            encoder,
            self.target,
            members,
            self.start.link,
            training,
            True,
            backlog,
            self.start.taken,
        )
        model = model.shifted(math.log(self._sampled_rate))
        return evicted(model, self.clock, self.latest) if within_limits else model

    def _assembled(self, batch: Batch, cells: list[FieldFeatures]) -> EncodedRows:
        encoder = self.start.encoder
        if not isinstance(encoder, TableEncoder):
            return encoder.encode(batch)
        rows = encoder.assemble(cells, batch.cells.height)
        return rows._replace(offsets=encoder.offset.encode(batch)) if encoder.offset else rows

    def _tamed(self, labels: np.ndarray, weights: np.ndarray | None, name: str) -> np.ndarray:
        (summary := LabelSummary()).add(labels, weights)
        found = summary.result()
        usual = clip_to_known_range(clip_outliers(labels, found.low, found.high), self.target)
        if (strays := labels[usual != labels]).size:
            warn(
                f"{name}: {strays.size:,} label(s) in column {self.target.label!r}, such as {strays[0]:g}, lie far "
                "from all the others, and were cut to their range"
            )
        return usual

    def _buffers(self, rows: EncodedRows) -> tuple[Any, Any]:
        if (longest := int(rows.lengths.max(initial=1))) > self._longest:
            self._longest, self._own_buffers = longest, self._weights.buffers(longest)
        return self._own_buffers

    def _make_room(self, size: int) -> None:
        earlier, room = (
            self._weights,
            size + max(_LEAST_SPARE_ROWS, size // 4 if size < 2**16 else size // 16),
        )
        self._weights = Weights.random(
            earlier.shape._replace(features=room), 1.0, INIT_STD, size, Workers(1)
        )
        warm_start(self._weights, earlier, np.arange(earlier.shape.features))
        self._longest, self._no_hot_rows = (
            0,
            new_hot_rows(np.zeros(room, np.uint16), np.zeros(0, np.int64), 1, 0),
        )
        if self._kinds is not None:  # The last entry also tells the number of fields.
            self._kinds = np.pad(self._kinds, (0, room - len(self._kinds)), "edge")

    def _seat(self, arrivals: list[Newcomer], size: int) -> None:
        """A value starts from what was learned for it as a rare one, but with the long steps of a new feature."""
        if size >= self._weights.shape.features:
            self._make_room(size)
        weights, new = self._weights, np.arange(size - len(arrivals), size)
        fields, stand_ins, counts = np.array(arrivals).T
        weights.linear[new], trained = weights.linear[stand_ins], weights.rarity[stand_ins] > 0
        if weights.shape.factors:
            weights.factors[new[trained]] = weights.factors[stand_ins[trained]]
        weights.rarity[new] = (counts > 0) / np.maximum(counts, 1)
        assert self._kinds is not None
        self._kinds[new] = N_STATES * fields


@bare_kernel
def _count_uses(table: np.ndarray, column: int, features: np.ndarray) -> None:
    for feature in features:
        rarity = table[feature, column]
        table[feature, column] = rarity / (1 + rarity) if rarity else 1
