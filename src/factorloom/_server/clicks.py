"""A click model that is ready to answer, with what the page shows of it."""

import contextlib
from collections import deque
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from factorloom._click.explain import Explainer, strongest_crosses
from factorloom._click.ranking import Candidates
from factorloom._fm.encoding.fields import FIRST, CategoryField, Field, NumberField, VectorField
from factorloom._fm.encoding.profile import EMPTY, N_STATES, UNSEEN, cell_shares
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.model import FittedModel
from factorloom._server.metrics import Traffic
from factorloom.errors import InputError

_CROSSES_SHOWN, _VALUES_SHOWN, _NUMBERS_SHOWN = 15, 200, 12
_SOME_TIMES = [f"2024-05-{day} 19:30" for day in (17, 18, 19, 20, 21, 22, 23)] + [
    f"2024-05-17 {hour:02}:30" for hour in (3, 7, 11, 15, 23)
]
_PROBABILITY_BUCKETS = (
    0.001,
    0.002,
    0.005,
    0.01,
    0.02,
    0.05,
    0.1,
    0.2,
    0.3,
    0.4,
    0.5,
    0.6,
    0.7,
    0.8,
    0.9,
)
_BUCKET_DEVIATIONS = np.arange(-3, 3.1, 0.5)


class ServedClicks:
    def __init__(
        self, model: FittedModel, version: str, details: dict[str, Any] | None = None
    ) -> None:
        """`details` are those of another instance, which took long to work out."""
        self.model, self.version, self._explainer = model, version, Explainer(model)
        self._noted: deque[tuple[float, Sequence[int], Sequence[float]]] = deque()
        self.summary = model.describe() | {"version": version}
        self.details: dict[str, Any] = details or self.summary | _details(model)
        example = self.details["example"]["rows"][0]
        self.explain([example], 1, False)  # These compile their kernels now, and not in a request.
        self.predict([example])
        self.rank(
            dict(list(example.items())[1:]) or {"features": ""},
            [dict(list(example.items())[:1])],
            1,
        )
        self.take_traffic()

    def predict(self, rows: Sequence[dict[str, Any]]) -> list[float]:
        noted = self._scored(rows)
        self._noted.extend(noted)
        return [prediction for prediction, _, _ in noted]

    def rank(
        self, context: dict[str, Any], candidates: Sequence[dict[str, Any]], k: int
    ) -> list[dict[str, Any]]:
        return Candidates(self.model, candidates).rank(context, k).to_dicts()

    def explain(
        self, rows: Sequence[dict[str, Any]], top: int, by_field: bool
    ) -> list[dict[str, Any]]:
        """Each row also lists the fields whose values are `unseen`."""
        names, kinds = self.model.encoder.field_names, self.model.encoder.feature_states
        unseen = [
            []
            if kinds is None
            else [
                names[kind // N_STATES]
                for kind in np.unique(kinds[features])
                if kind % N_STATES == UNSEEN
            ]
            for _, features, _ in self._scored(rows)
        ]
        explained = self._explainer.raw_rows(rows, top, by_field) if rows else []
        return [row | {"unseen": fields} for row, fields in zip(explained, unseen, strict=True)]

    def take_traffic(self) -> Traffic | None:
        """What has been predicted since the last call."""
        noted = [self._noted.popleft() for _ in range(len(self._noted))]
        if not noted:
            return None
        predictions, features, _ = zip(*noted, strict=True)
        encoder = self.model.encoder
        buckets = _prediction_buckets(self.model)
        if encoder.feature_states is None:
            return Traffic(predictions, buckets, {})
        kinds = encoder.feature_states[np.fromiter(chain.from_iterable(features), np.int64)]
        shares = (
            cell_shares(np.array(list(map(len, features))), kinds // N_STATES)
            if encoder.multi_valued.any()
            else None
        )
        cells = np.bincount(kinds, shares, N_STATES * encoder.n_fields).reshape(-1, N_STATES)
        empty = (len(noted) - cells[:, :EMPTY].sum(axis=1)).round().clip(0)
        counts = zip(cells[:, UNSEEN].tolist(), empty.tolist(), strict=True)
        return Traffic(predictions, buckets, dict(zip(encoder.field_names, counts, strict=True)))

    def _scored(self, rows: Sequence[dict[str, Any]]) -> list[tuple[float, Any, Any]]:
        """Each row's prediction, features and values."""
        model, encoder, scored = self.model, self.model.encoder, list[tuple[float, Any, Any]]()
        try:
            for row in rows:
                if isinstance(encoder, TableEncoder):
                    tokens = encoder.encode_row(row)
                    scored.append(
                        (model.predict_tokens(tokens, encoder.offset_of(row)), tokens[0], tokens[2])
                    )
                else:
                    scored.append((model.predict_row(row), (), ()))
        except InputError as error:
            raise InputError(f"rows[{len(scored)}]: {error}") from None
        return scored


def _prediction_buckets(model: FittedModel) -> Sequence[float]:
    target = model.target
    if target.is_classification:
        return _PROBABILITY_BUCKETS
    edges = target.mean + _BUCKET_DEVIATIONS * target.deviation
    return sorted({float(f"{edge:.6g}") for edge in edges})


def _details(model: FittedModel) -> dict[str, Any]:
    crosses, columns = [], _columns(model)
    with contextlib.suppress(InputError):  # A linear model has none.
        crosses = (
            strongest_crosses(model, _CROSSES_SHOWN).select("cross", "contribution").to_dicts()
        )
    return {
        "crosses": crosses,
        "example": {"rows": [{column["column"]: column.pop("usual") for column in columns}]},
        "inputs": columns,
        "mean_label": model.profile.mean_label if model.training.rows else None,
        "score_unit": {"logit": "log odds", "probit": "probits"}.get(
            model.link, model.target.label
        ),
    }


def _columns(model: FittedModel) -> list[dict[str, Any]]:
    """Each column's role, some values to offer, and a usual one."""
    if not isinstance(encoder := model.encoder, TableEncoder):
        firsts = np.unique(encoder.id_fields, return_index=True)[1]
        fields = [
            f"{encoder.field_ids[field]}:" if encoder.field_ids.size else ""
            for field in encoder.id_fields[firsts]
        ]
        tokens = " ".join(
            f"{field}{id_}:1" for field, id_ in zip(fields, encoder.ids[firsts], strict=True)
        )
        return [{"column": "features", "role": "sparse", "values": [], "usual": tokens}]
    weights = model.members[0]
    uses = np.split(
        weights.counts if weights.counts.any() else np.abs(weights.linear), encoder.field_starts[1:-1]
    )
    found = {
        field.column: _offered(field, used)
        for field, used in zip(encoder.fields, uses, strict=True)
    }
    return [
        {"column": column} | found.get(column, {"role": "offset", "values": [-1, 0, 1], "usual": 0})
        for column in encoder.columns
    ]


def _offered(field: Field, uses: np.ndarray) -> dict[str, Any]:
    values: list[Any] = _SOME_TIMES
    usual = values[0]
    if isinstance(field, CategoryField):
        order = np.argsort(-uses[FIRST : FIRST + len(field.values)], kind="stable")[:_VALUES_SHOWN]
        values = [field.values[position] for position in order.tolist()]
        usual = values[0] if values else "any"
    elif isinstance(field, VectorField):
        values, usual = [], "|".join(["0"] * field.length)
    elif isinstance(field, NumberField):
        marks = np.concatenate([[float(f"{edge:.3g}") for edge in field.edges], field.frequent])
        counts = np.delete(uses[FIRST:], len(field.edges))[order := np.argsort(marks)] + 1e-9
        marks = (marks if field.is_decimal else marks.round())[order] if marks.size else np.zeros(1)
        middle = marks[np.searchsorted(counts.cumsum(), counts.sum() / 2)]
        chosen = np.unique(
            np.append(marks[np.linspace(0, len(marks) - 1, _NUMBERS_SHOWN).astype(int)], middle)
        )
        values, usual = (
            [number if field.is_decimal else int(number) for number in each]
            for each in (chosen.tolist(), [float(middle)])
        )
        usual = usual[0]
    return {"role": field.role, "values": values, "usual": usual}
