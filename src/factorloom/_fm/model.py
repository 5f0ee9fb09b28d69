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
from factorloom._fm.models.base import Architecture
from factorloom._fm.models.coded_weights import CodedWeights
from factorloom._fm.models.one_row import RowScorer
from factorloom._fm.models.weights import Weights
from factorloom._runtime.files import PathLike
from factorloom._runtime.threads import Workers
from factorloom._storage import Contents, TakenBatches, write_model
from factorloom._tables import Batch, ReadOptions

Encoder = TableEncoder | SparseEncoder

_NO_BOUNDS = -math.inf, math.inf
_LINKS = ("logit", "probit", "identity")


@dataclass(eq=False)
class FittedModel:
    encoder: Encoder
    target: Target
    members: list[Weights]  # usually one; a prediction is the mean of their predictions
    link: str  # from a score to a prediction
    training: dict[
        str, Any
    ]  # how it was trained: `settings`, `rows`, `history`, `best_epoch`, `left_out`
    has_optimiser: bool = True
    backlog: Backlog = field(default_factory=Backlog)  # It is saved with the optimiser's state.
    taken: TakenBatches = field(default_factory=TakenBatches)  # the files that it was resumed with
    _scorers: threading.local = field(default_factory=threading.local, init=False, repr=False)

    @property
    def name(self) -> str:
        return self.members[0].shape.model

    @property
    def architecture(self) -> Architecture:
        return self.members[0].architecture

    @property
    def profile(self) -> Profile:
        """Of the rows that it has learned, the later ones counting for more."""
        return Profile.in_record(self.training, self.target)

    @property
    def weight_columns(self) -> list[str]:
        """The columns that weighed its rows, which later files need too. An array of weights is no column."""
        columns = {*(self.training.get("columns") or ()), *self.training.get("weight_columns", ())}
        return [column for column in self.target.weight_columns if column in columns]

    def shifted(self, amount: float) -> "FittedModel":
        """With this added to each score. The weights are shared."""
        moved = np.array([amount, 0], np.float32)
        return dataclasses.replace(
            self,
            members=[dataclasses.replace(each, bias=each.bias + moved) for each in self.members],
        )

    def outputs(self, scores: np.ndarray) -> np.ndarray:
        """Probabilities, or values on the labels' own scale."""
        scores = scores.astype(np.float64)
        if self.link == "identity":
            return (self.target.mean + self.target.deviation * scores).clip(
                *self.target.bounds or _NO_BOUNDS
            )
        if self.link == "logit":
            return np.exp(-np.logaddexp(0, -scores))
        from scipy.special import ndtr

        return ndtr(scores)

    def predict_rows(self, rows: EncodedRows, workers: Workers | None = None) -> np.ndarray:
        """Members × rows: the mean over the first axis is the prediction."""
        return np.stack([self.outputs(member.score(rows, workers)) for member in self.members])

    def deviation(self, outputs: np.ndarray) -> np.ndarray:
        """How far the members disagree; for a value, with the noise that they found in the labels."""
        return np.sqrt(outputs.var(axis=0) + self.training.get("noise_variance", 0.0))

    def open(
        self, data: Any, options: ReadOptions | None = None, threads: int | None = None
    ) -> Source:
        """Open rows to predict on."""
        needs = self.encoder.columns if isinstance(self.encoder, TableEncoder) else []
        return Source.open(data, options, needs=needs, threads=threads)

    def encode(
        self, source: Source, also: Sequence[str], workers: Workers
    ) -> Iterator[tuple[Batch, EncodedRows]]:
        """Stream a source as rows, with further columns in each batch. Unknown values are reported at the end."""

        def encode_batch(batch: Batch) -> tuple[Batch, EncodedRows, UnknownCounts]:
            missed = UnknownCounts()
            return batch, self.encoder.encode(batch, missed), missed

        unknown = UnknownCounts()
        batches = source.batches([*self.encoder.columns_in(source), *also], "Scoring")
        for batch, rows, missed in workers.stream(encode_batch, batches):
            unknown.update(missed)
            yield batch, rows
        self.encoder.warn_of_unknown(unknown, source.name)

    def predict(
        self, source: Source, also: Sequence[str] = (), threads: int | None = None
    ) -> Iterator[tuple[Batch, np.ndarray]]:
        """Stream a source's batches, each with what `predict_rows` gives for it."""
        with Workers(threads) as workers:
            yield from workers.stream(
                lambda pair: (pair[0], self.predict_rows(pair[1])),
                self.encode(source, also, workers),
            )

    def predict_row(self, row: Mapping[str, Any]) -> float:
        """The prediction for one raw row, in microseconds."""
        if isinstance(self.encoder, SparseEncoder):
            return float(self.predict_rows(self.encoder.encode_rows([row])).mean())
        return self.predict_tokens(self.encoder.encode_row(row), self.encoder.offset_of(row))

    def predict_tokens(
        self, tokens: tuple[list[int], list[int], list[float]], offset: float
    ) -> float:
        if not hasattr(self._scorers, "own"):
            self._scorers.own = [RowScorer(member) for member in self.members]
        total = 0.0
        for scorer in self._scorers.own:
            score = scorer.score(*tokens) + offset
            if self.link == "identity":
                low, high = self.target.bounds or _NO_BOUNDS
                total += min(max(self.target.mean + self.target.deviation * score, low), high)
            elif self.link == "logit":
                total += 1 / (1 + math.exp(min(-score, 700)))
            else:
                total += math.erfc(-score / math.sqrt(2)) / 2
        return total / len(self.members)

    def describe(self) -> dict[str, Any]:
        target, shape, training = self.target, self.members[0].shape, self.training
        facts = {"kind": "click", "model": self.name, "task": target.task, "label": target.label}
        facts |= {"positive_class": target.classes[1]} if target.is_classification else {}
        facts |= {
            side: column
            for side in ("weight", "impressions", "group")
            if (column := getattr(target, side))
        }
        facts |= {"offset": self.encoder.offset.column} if self.encoder.offset else {}
        sizes = {
            "rows": training.get("rows"),
            "features": shape.features,
            "n_factors": shape.factors,
        }
        settings = {
            name: value for name, value in training.get("settings", {}).items() if name not in sizes
        }
        if "l1" in settings:
            sizes["nonzero_weights"] = int(np.count_nonzero(self.members[0].linear))
        result = {
            "best_epoch": training.get("best_epoch"),
            **training.get("validation", {}),
            **training.get("update", {}),
        }
        left_out = {"left_out": training["left_out"]} if training.get("left_out") else {}
        return {
            **facts,
            **sizes,
            **settings,
            **result,
            **left_out,
            **({"tried": training["tried"]} if training.get("tried") else {}),
            "resumable": self.has_optimiser,
            "fields": self.encoder.describe(),
        }

    def save(self, path: PathLike, optimiser: bool = True, mode: int | None = None) -> None:
        write_model(path, "click", self.to_contents(optimiser), mode)

    def to_contents(self, optimiser: bool = True) -> Contents:
        meta = {
            "target": dataclasses.asdict(self.target),
            "link": self.link,
            "training": self.training,
        }
        contents = Contents({**meta, "members": len(self.members)})
        contents.add("encoder", self.encoder.to_contents())
        if optimiser and self.has_optimiser:
            contents.add("backlog", self.backlog.to_contents())
            self.taken.add_to(contents)
        for position, member in enumerate(self.members):
            contents.add(f"weights{position}", member.to_contents(optimiser and self.has_optimiser))
        return contents

    @classmethod
    def from_contents(cls, contents: Contents) -> "FittedModel":
        meta, part = contents.meta, contents.part("encoder")
        encoder = (TableEncoder if part.meta["kind"] == "table" else SparseEncoder).from_contents(
            part
        )
        members = [
            CodedWeights.from_contents(contents.part(f"weights{position}"))
            for position in range(meta["members"])
        ]
        if {(member.shape.features, member.shape.fields) for member in members} != {
            (encoder.n_features, encoder.n_fields)
        }:
            raise ValueError("the weights do not fit the encoder")
        if (
            not members[0].shape.factors
            and meta["training"].get("settings", {}).get("imported_from") == "xLearn"
        ):
            # 0.1.0 scaled the rows of such a model, which xLearn never does.
            encoder = dataclasses.replace(encoder, norm="none")  # type: ignore[type-var]
            meta["training"]["settings"]["normalised"] = False
        target = Target(**meta["target"])
        if meta["link"] not in _LINKS or not math.isfinite(target.mean * target.deviation):
            raise ValueError("the scores have no known meaning")
        if len(target.bounds) not in (0, 2) or not np.isfinite(target.bounds).all():
            raise ValueError("the bounds of the labels are not two numbers")
        if len(set(target.classes) - {None}) != 2 * target.is_classification:
            raise ValueError("the classes are not two")
        model = cls(
            encoder,
            target,
            members,
            meta["link"],
            dict(meta["training"]),
            "weights0/squares" in contents.arrays,
        )
        if "backlog" in meta:
            model.backlog = Backlog.from_contents(contents.part("backlog"))
        model.taken = TakenBatches.from_contents(contents)
        if len(model.profile.cells) > encoder.n_fields:
            raise ValueError("the profile does not fit the fields")
        model.describe()  # Whatever is missing shows now, not in use.
        return model

    def __reduce__(self) -> tuple[Any, ...]:
        return FittedModel.from_contents, (self.to_contents(),)


SaveCheckpoint = Callable[[FittedModel], None]
ClickModel = FittedModel  # Pickles of the first release look for this name.
