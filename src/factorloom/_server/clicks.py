"""A click model that is ready to answer requests, and that keeps a record of its traffic."""

from collections import deque
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from factorloom._click.explain import Explainer
from factorloom._click.explain.contributions import parents_by_field
from factorloom._click.ranking import Candidates
from factorloom._fm.encoding.profile import EMPTY, N_STATES, UNSEEN, cell_shares
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.model import FittedModel, RowPrediction
from factorloom._runtime.factorize import ABSENT
from factorloom._runtime.wording import Message
from factorloom._server.click_details import click_details, score_ends
from factorloom._server.metrics import CellCounts, Traffic
from factorloom._server.schemas import Rank
from factorloom._server.typed_text import rank_text
from factorloom.errors import InputError

JsonObject = dict[str, Any]
_ScoredRow = tuple[RowPrediction, Any]  # A prediction, and the indices of the row's features.

_PROBABILITY_BUCKETS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, *(n / 10 for n in range(1, 10)))
# A regressor's buckets lie this many standard deviations from the mean label.
_BUCKET_DEVIATIONS = np.arange(-3, 3.1, 0.5)


class ServedClicks:
    def __init__(self, model: FittedModel, version: str, details: JsonObject | None = None) -> None:
        """`details` take long to work out, so a worker passes in those that the loader found."""
        self.model = model
        self.version = version
        self.summary = model.describe() | {"version": version}
        self.details: JsonObject = details or self.summary | click_details(model)
        self._explainer = Explainer(model)
        self._unreported: deque[_ScoredRow] = deque()
        self._warm_up()

    def predict(self, rows: Sequence[JsonObject]) -> JsonObject:
        """Return the `predictions`, and for many classes each row's `probabilities` too."""
        scored = self._score(rows)
        predictions = [prediction for prediction, _ in scored]
        if not self.model.target.is_multiclass:
            self._unreported.extend(scored)
            return {"predictions": predictions}
        self._unreported.extend((max(by_class.values()), features) for by_class, features in scored)
        return {
            "predictions": [max(by_class, key=by_class.get) for by_class in predictions],
            "probabilities": [list(by_class.values()) for by_class in predictions],
        }

    def rank(self, body: Rank) -> JsonObject:
        if (body.candidates is None) == (body.table is None):
            raise InputError("candidates: give either these, or their text as table")
        if body.candidates is None:
            return rank_text(self.model, body)._asdict()
        candidates = Candidates(self.model, body.candidates, value=body.value)
        return {"candidates": candidates.rank(body.context, body.k, body.positive).to_dicts()}

    def explain(self, rows: Sequence[JsonObject], top: int, by_field: bool) -> list[JsonObject]:
        """Return each row's terms, with the fields whose values are `unseen` in training."""
        if not rows:
            return []
        scored = self._score(rows)
        explained = self._explainer.raw_rows(rows, top, by_field)
        return [
            {**terms, **score_ends(self.model, terms), "unseen": self._unseen_fields(row, features)}
            for terms, row, (_, features) in zip(explained, rows, scored, strict=True)
        ]

    def take_traffic(self) -> Traffic | None:
        """Return a summary of the rows predicted since the last call, if there were any."""
        # Requests may add rows meanwhile. Those are left for the next call.
        scored = [self._unreported.popleft() for _ in range(len(self._unreported))]
        if not scored:
            return None
        predictions, features = zip(*scored, strict=True)
        return Traffic(predictions, _prediction_buckets(self.model), self._count_cells(features))

    def _warm_up(self) -> None:
        """Answer one request of each kind, so that no real request waits for compilation."""
        example = self.details["example"]["rows"][0]
        self.explain([example], top=1, by_field=False)
        self.predict([example])
        first_cell, *other_cells = example.items()
        context = dict(other_cells) or {"features": ""}
        positive = self.model.target.classes[0] if self.model.target.is_multiclass else None
        Candidates(self.model, [dict([first_cell])]).rank(context, 1, positive)
        self.take_traffic()

    def _score(self, rows: Sequence[JsonObject]) -> list[_ScoredRow]:
        model = self.model
        encoder = model.encoder
        scored: list[_ScoredRow] = []
        try:
            for row in rows:
                if isinstance(encoder, TableEncoder):
                    tokens = encoder.encode_row(row)
                    prediction = model.predict_tokens(tokens, encoder.offset_of(row))
                    scored.append((prediction, tokens[0]))
                else:
                    scored.append((model.predict_row(row), ()))
        except InputError as error:
            message = Message("rows[{number}]: {error}", number=len(scored), error=error)
            raise InputError(message) from None
        return scored

    def _unseen_fields(self, row: JsonObject, features: np.ndarray) -> list[str]:
        encoder = self.model.encoder
        if not isinstance(encoder, TableEncoder):
            return ["features"] if (encoder.look_up_rows([row]).features == ABSENT).any() else []
        fields, states = np.divmod(np.unique(encoder.feature_states[features]), N_STATES)
        return [encoder.field_names[field] for field in fields[states == UNSEEN]]

    def _count_cells(self, features_by_row: Sequence[np.ndarray]) -> dict[str, CellCounts]:
        """Count each field's unseen and empty cells. An item of a list counts as part of a cell."""
        encoder = self.model.encoder
        if encoder.feature_states is None:
            return {}
        features = np.fromiter(chain.from_iterable(features_by_row), np.int64)
        states = encoder.feature_states[features]  # Each is field * N_STATES + state.
        shares = None
        if encoder.multi_valued.any():
            row_lengths = np.array([len(row) for row in features_by_row])
            shares = cell_shares(row_lengths, states // N_STATES)
        counts = np.bincount(states, shares, N_STATES * encoder.n_fields).reshape(-1, N_STATES)
        filled = counts[:, :EMPTY].sum(axis=1)
        empty = (len(features_by_row) - filled).round().clip(0)
        return {
            name: CellCounts(float(counts[field, UNSEEN]), float(empty[field]))
            for field, name in enumerate(encoder.field_names)
            if field not in parents_by_field(self.model)
        }


def _prediction_buckets(model: FittedModel) -> Sequence[float]:
    target = model.target
    if target.is_classification:
        return _PROBABILITY_BUCKETS
    edges = target.mean + _BUCKET_DEVIATIONS * target.deviation
    return sorted({float(f"{edge:.6g}") for edge in edges})
