"""A fitted click model: its encoder, its weights and what its scores mean."""

import dataclasses
import math
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from factorloom._fm.data.rows import EncodedRows
from factorloom._fm.data.sources import Source
from factorloom._fm.data.target import Target
from factorloom._fm.encoding.backlog import Backlog
from factorloom._fm.encoding.profile import Profile
from factorloom._fm.encoding.sparse_encoder import SparseEncoder
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.encoding.unknown import UnknownCounts
from factorloom._fm.losses import get_link
from factorloom._fm.models.base import Architecture
from factorloom._fm.models.heads import Heads, samples_of, score_heads
from factorloom._fm.models.one_row import RowScorer
from factorloom._fm.models.quantised_weights import load_weights
from factorloom._fm.models.weights import Weights
from factorloom._fm.training_record import TrainingRecord
from factorloom._runtime.files import PathLike
from factorloom._runtime.threads import Workers
from factorloom._storage import Contents, TakenBatches, write_model
from factorloom._tables import Batch, ReadOptions

Encoder = TableEncoder | SparseEncoder
RowPrediction = Any  # a float or, for many classes, a dict of their probabilities

_NO_BOUNDS = (-math.inf, math.inf)


@dataclass(eq=False)
class FittedModel:
    """Everything that is needed to turn raw rows into predictions, and to go on training."""

    encoder: Encoder
    target: Target
    # The model's heads. After Gibbs sampling, those of each sample in turn, and the samples'
    # predictions are averaged.
    members: list[Weights]
    link: str  # the name of the `Link` between a score and a prediction
    training: TrainingRecord
    has_optimiser: bool = True  # whether the weights hold AdaGrad's state, which resuming needs
    backlog: Backlog = field(default_factory=Backlog)  # It is saved with the optimiser's state.
    taken: TakenBatches = field(default_factory=TakenBatches)  # the files it was resumed with
    _per_thread: threading.local = field(default_factory=threading.local, init=False, repr=False)

    @property
    def name(self) -> str:
        return self.members[0].shape.model

    @property
    def architecture(self) -> Architecture:
        return self.members[0].architecture

    @property
    def samples(self) -> list[Heads]:
        return samples_of(self.members, self.target.n_heads)

    def for_class(self, number: int) -> "FittedModel":
        """Return a model whose score is that of one of many classes, for explaining it."""
        members = self.members[number :: self.target.n_heads]
        target = Target("regression", self.target.label)
        return dataclasses.replace(self, members=members, target=target, link="identity")

    @property
    def profile(self) -> Profile:
        """A summary of the training rows, in which the later ones count for more."""
        return Profile.in_record(self.training, self.target)

    @property
    def weight_columns(self) -> list[str]:
        """The table columns that weighted the training rows. Later files must have them too."""
        columns = {*(self.training.columns or ()), *self.training.weight_columns}
        return [column for column in self.target.weight_columns if column in columns]

    def shifted(self, amount: float) -> "FittedModel":
        """Return a model that adds `amount` to every score, and shares all weights but the bias."""
        shift = np.array([amount, 0], np.float32)  # The bias is followed by its accumulator.
        members = [dataclasses.replace(member, bias=member.bias + shift) for member in self.members]
        return dataclasses.replace(self, members=members)

    def outputs(self, scores: np.ndarray) -> np.ndarray:
        """Convert scores to probabilities, or to values on the scale of the labels."""
        link = get_link(self.link)
        outputs = link.inverse(scores.astype(np.float64))
        if not link.standardised:
            return outputs * self.target.unit
        low, high = self.target.bounds or _NO_BOUNDS
        return (self.target.mean + self.target.deviation * outputs).clip(low, high)

    def predict_rows(self, rows: EncodedRows) -> np.ndarray:
        """Return each row's prediction or, for many classes, rows × their probabilities."""
        return self.predict_samples(rows).mean(axis=0)

    def predict_samples(self, rows: EncodedRows) -> np.ndarray:
        """Return the same for each sample. The model predicts their mean."""
        return np.stack([self.outputs(score_heads(heads, rows)) for heads in self.samples])

    def deviation(self, outputs: np.ndarray) -> np.ndarray:
        """Return the standard deviation of the samples' predictions, with any label noise."""
        return np.sqrt(outputs.var(axis=0) + (self.training.noise_variance or 0.0))

    def open(
        self, data: Any, options: ReadOptions | None = None, threads: int | None = None
    ) -> Source:
        """Open rows to predict on."""
        needs = self.encoder.columns if isinstance(self.encoder, TableEncoder) else []
        return Source.open(data, options, needs=needs, threads=threads)

    def encode(
        self, source: Source, also: Sequence[str], workers: Workers
    ) -> Iterator[tuple[Batch, EncodedRows]]:
        """Yield each batch of a source with its encoded rows, and then report unknown values.

        The batches hold the columns in `also` besides the model's own.
        """

        def encode_batch(batch: Batch) -> tuple[Batch, EncodedRows, UnknownCounts]:
            unknown = UnknownCounts()
            return batch, self.encoder.encode(batch, unknown), unknown

        all_unknown = UnknownCounts()
        batches = source.batches([*self.encoder.columns_in(source), *also], "Scoring")
        for batch, rows, unknown in workers.stream(encode_batch, batches):
            all_unknown.update(unknown)
            yield batch, rows
        self.encoder.warn_of_unknown(all_unknown, source.name)

    def predict(
        self, source: Source, also: Sequence[str] = (), threads: int | None = None
    ) -> Iterator[tuple[Batch, np.ndarray]]:
        """Yield each batch of a source with what `predict_samples` gives for it."""

        def predict_batch(encoded: tuple[Batch, EncodedRows]) -> tuple[Batch, np.ndarray]:
            batch, rows = encoded
            return batch, self.predict_samples(rows)

        with Workers(threads) as workers:
            yield from workers.stream(predict_batch, self.encode(source, also, workers))

    def predict_row(self, row: Mapping[str, Any]) -> RowPrediction:
        """Return the prediction for one raw row. It takes microseconds."""
        if isinstance(self.encoder, SparseEncoder):
            return self._as_row(self.predict_rows(self.encoder.encode_rows([row]))[0])
        return self.predict_tokens(self.encoder.encode_row(row), self.encoder.offset_of(row))

    def _as_row(self, prediction: np.ndarray) -> RowPrediction:
        if self.target.is_multiclass:
            return dict(zip(self.target.classes, prediction.tolist(), strict=True))
        return float(prediction)

    def predict_tokens(
        self, tokens: tuple[list[int], list[int], list[float]], offset: float
    ) -> RowPrediction:
        """Return the prediction for one row's features, fields and values.

        This repeats `outputs` in plain Python, which is much faster for a single number.
        """
        try:
            scorers, inverse_link, standardised = self._per_thread.scoring
        except AttributeError:
            link = get_link(self.link)
            scorers = [RowScorer(member) for member in self.members]
            self._per_thread.scoring = (scorers, link.inverse_of_one, link.standardised)
            return self.predict_tokens(tokens, offset)
        if self.target.shares:
            scores = np.array([scorer.score(*tokens) for scorer in scorers])
            return self._as_row(self.outputs(scores.reshape(-1, self.target.n_heads)).mean(axis=0))
        total = 0.0
        for scorer in scorers:
            output = inverse_link(scorer.score(*tokens) + offset)
            if standardised:
                low, high = self.target.bounds or _NO_BOUNDS
                output = min(max(self.target.mean + self.target.deviation * output, low), high)
            total += output
        return self.target.unit * total / len(scorers)

    def describe(self) -> dict[str, Any]:
        """Return the model's task, size, settings and results, as plain values."""
        shape = self.members[0].shape
        settings = self.training.settings
        facts = self._describe_task()
        facts |= {"rows": self.training.rows, "features": shape.features}
        facts["n_factors"] = shape.factors
        if "l1" in settings:
            facts["nonzero_weights"] = sum(
                int(np.count_nonzero(head.linear)) for head in self.members
            )
        facts |= {name: value for name, value in settings.items() if name != "n_factors"}
        facts |= self.training.results()
        return facts | {"resumable": self.has_optimiser, "fields": self.encoder.describe()}

    def _describe_task(self) -> dict[str, Any]:
        target = self.target
        facts: dict[str, Any] = {
            "kind": "click",
            "model": self.name,
            "task": target.task,
            "label": target.label,
        }
        if target.is_multiclass:
            facts["classes"] = list(target.classes)
        elif target.is_classification:
            facts["positive_class"] = target.classes[1]
        columns = {
            "weight": target.weight,
            "impressions": target.impressions,
            "group": target.group,
        }
        facts |= {role: column for role, column in columns.items() if column}
        offset = self.encoder.offset
        if offset:
            facts["exposure" if offset.is_exposure else "offset"] = offset.column
        return facts

    def save(self, path: PathLike, optimiser: bool = True, mode: int | None = None) -> None:
        write_model(path, "click", self.to_contents(optimiser), mode)

    def to_contents(self, optimiser: bool = True) -> Contents:
        """Return what the model file holds. Without the optimiser's state it cannot be resumed."""
        optimiser = optimiser and self.has_optimiser
        meta = {
            "target": dataclasses.asdict(self.target),
            "link": self.link,
            "training": self.training.to_json(),
            "members": len(self.members),
        }
        contents = Contents(meta)
        contents.add("encoder", self.encoder.to_contents())
        if optimiser:
            contents.add("backlog", self.backlog.to_contents())
            self.taken.add_to(contents)
        for position, member in enumerate(self.members):
            contents.add(f"weights{position}", member.to_contents(optimiser))
        return contents

    @classmethod
    def from_contents(cls, contents: Contents) -> "FittedModel":
        """Rebuild a model from a file's contents, and check that its parts fit together."""
        meta = contents.meta
        saved_encoder = contents.part("encoder")
        encoder_class = TableEncoder if saved_encoder.meta["kind"] == "table" else SparseEncoder
        saved_members = [contents.part(f"weights{number}") for number in range(meta["members"])]
        model = cls(
            encoder=encoder_class.from_contents(saved_encoder),
            target=Target(**meta["target"]),
            members=[load_weights(saved) for saved in saved_members],
            link=meta["link"],
            training=TrainingRecord.from_json(meta["training"]),
            has_optimiser="weights0/squares" in contents.arrays,
            taken=TakenBatches.from_contents(contents),
        )
        if "backlog" in meta:
            model.backlog = Backlog.from_contents(contents.part("backlog"))
        model._check()
        return model

    def _check(self) -> None:
        """Raise now for a damaged file, rather than when the model is used."""
        encoder = self.encoder
        target = self.target
        sizes = {(member.shape.features, member.shape.fields) for member in self.members}
        if sizes != {(encoder.n_features, encoder.n_fields)}:
            raise ValueError("the weights do not fit the encoder")
        get_link(self.link)  # It raises for an unknown name.
        if not math.isfinite(target.mean * target.deviation * target.unit):
            raise ValueError("the scores have no known meaning")
        if len(target.bounds) not in (0, 2) or not np.isfinite(target.bounds).all():
            raise ValueError("the bounds of the labels are not two numbers")
        n_classes = max(len(target.shares), 2) if target.is_classification else 0
        if not len(set(target.classes) - {None}) == len(target.classes) == n_classes:
            raise ValueError("the classes do not fit the task")
        if len(self.members) % target.n_heads or target.is_multiclass != (self.link == "softmax"):
            raise ValueError("the weights do not fit the classes")
        if len(self.profile.cells) > encoder.n_fields:
            raise ValueError("the profile does not fit the fields")
        self.describe()  # It reads nearly every part.

    def __reduce__(self) -> tuple[Any, ...]:
        return FittedModel.from_contents, (self.to_contents(),)


SaveCheckpoint = Callable[[FittedModel], None]
