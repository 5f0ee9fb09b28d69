"""A model's weights and vectors as a table, with a row for each of the user's values."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from factorloom._click.explain.contributions import score_unit
from factorloom._click.explain.names import field_positions, for_each_class, require_feature_fields
from factorloom._fm.model import FittedModel
from factorloom._tables import name_key
from factorloom.errors import InputError

_CELLS_PER_CHUNK = 2**22


def embedding_frames(model: FittedModel, fields: Sequence[str] = ()) -> Iterator[pl.DataFrame]:
    """Yield the features that have learned anything, in the named fields or else in all of them.

    The vectors are scaled so that the dot product of two is what their cross adds to the score.
    """
    require_feature_fields(model)
    if model.target.is_multiclass:
        yield from for_each_class(model, lambda own: embedding_frames(own, fields))
        return
    encoder = model.encoder
    feature_fields = encoder.feature_fields()
    wanted_fields = [_find_field(model, name) for name in fields] or range(encoder.n_fields)
    is_wanted = np.isin(feature_fields, wanted_fields)
    in_column_order = np.argsort(field_positions(model)[feature_fields], kind="stable")
    field_names = pl.Series(encoder.field_names)
    linear = np.mean([member.linear for member in model.members], axis=0)
    vector_columns = _VectorColumns(model)

    chunk_size = max(1, _CELLS_PER_CHUNK // max(len(vector_columns.names), 1))
    for start in range(0, encoder.n_features, chunk_size):
        features = in_column_order[start : start + chunk_size]
        features = features[is_wanted[features]]
        vectors = vector_columns.values(features, feature_fields[features])
        has_learned = (linear[features] != 0) | vectors.any(axis=1)
        features = features[has_learned]
        columns = {
            "field": field_names.gather(feature_fields[features]),
            "value": encoder.labels_of(features),
            "feature": features,
            "weight": linear[features] * score_unit(model),
        }
        columns |= zip(vector_columns.names, vectors[has_learned].T, strict=True)
        yield pl.DataFrame(columns)


class _VectorColumns:
    """The columns `v1`, `v2` and so on. An FFM has a set of them for each field."""

    def __init__(self, model: FittedModel) -> None:
        self._model = model
        first = model.members[0]
        self._n_factors = first.shape.factors
        self._factors = _mean_factors(model)
        self._scale = np.float32(np.sqrt(abs(first.cross_scale) * score_unit(model)))

        fields = {field: model.encoder.field_names[field] for field in model.encoder.column_order}
        prefixes = model.architecture.vector_names(first.shape, fields)
        self._order = list(prefixes)
        self.names: list[str] = []
        for prefix in prefixes.values():
            self.names += [f"{prefix}v{factor + 1}" for factor in range(self._n_factors)]

    def values(self, features: np.ndarray, fields: np.ndarray) -> np.ndarray:
        """Return features × columns. A vector that training never moves is given as zeros."""
        model = self._model
        vectors = self._factors[features, ..., : self._n_factors]
        vectors = vectors.reshape(len(features), len(self._order), self._n_factors)
        is_trained = model.architecture.trained_vectors(fields, model.encoder.multi_valued)
        vectors = vectors * self._scale * is_trained[:, :, None]
        return vectors[:, self._order].reshape(len(features), len(self.names))


def _find_field(model: FittedModel, name: str) -> int:
    names = model.encoder.field_names
    if name in names:
        return names.index(name)
    similar = [field for field, known in enumerate(names) if name_key(known) == name_key(name)]
    if len(similar) != 1:
        listed = ", ".join(map(repr, names[:30]))
        raise InputError(f"the model has no field {name!r}; its fields are {listed}")
    return similar[0]


def _mean_factors(model: FittedModel) -> np.ndarray:
    """Average the factors of the model's samples.

    Rotating all of an FM's vectors changes no score. So each sample is first rotated to match the
    running total (the orthogonal Procrustes problem).
    """
    if len(model.members) == 1:
        return model.members[0].factors
    *earlier, last = [member.factors[:] for member in model.members]
    if not last.size:
        return last
    total = last.copy()
    for factors in reversed(earlier):
        left, _, right = np.linalg.svd(factors.T @ total)
        total += factors @ (left @ right)
    return total / len(model.members)
