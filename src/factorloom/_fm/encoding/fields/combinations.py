"""Fields that are made from the features of other fields, which are their *parents*.

Each parent's feature is reduced to a *code*, such as the number of a coarse bin. A row's codes
together make its *key*, and a table gives the feature of each key that training saw.
"""

import dataclasses
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from factorloom._fm.encoding.fields.base import LOW, RESERVED_LABELS, Field
from factorloom._fm.encoding.vocabulary import FIRST, OTHER
from factorloom._storage import Contents, pack_texts, unpack_texts

CODE_BITS = 21  # Three codes fit in a key.
MAX_PARENTS = 3
_REMOVED_CELL = "(removed)"


def keys_of(codes: Sequence[Any]) -> Any:
    """Join one code for each parent. The codes may be integers, arrays or nodes of a graph."""
    key = codes[0]
    for code in codes[1:]:
        key = key * 2**CODE_BITS + code
    return key


@dataclass(frozen=True, eq=False)
class CombinationField(Field):
    """A key that is not in the table gets the feature OTHER."""

    column: str  # that of the first parent
    title: str  # the parents' names
    parents: tuple[int, ...]  # their positions among the encoder's fields
    codes: tuple[np.ndarray, ...]  # for each parent, the code of each of its features
    keys: np.ndarray  # int64, rising
    features: np.ndarray  # for each key
    rare_share: float = dataclasses.field(default=0.0, init=False)

    def combine(self, parent_features: Sequence[np.ndarray]) -> np.ndarray:
        """Return each row's feature, given each parent's feature in that row."""
        pairs = zip(self.codes, parent_features, strict=True)
        keys = keys_of([codes[features] for codes, features in pairs])
        positions = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[positions] == keys, self.features[positions], np.uint32(OTHER))

    def combine_one(self, features_by_field: Sequence[int]) -> int:
        """Return the same for one row, given the feature of every field."""
        key = 0  # `keys_of` would take three times as long.
        for codes, parent in self._codes_and_parents:
            key = (key << CODE_BITS) + codes.item(features_by_field[parent])
        return self._feature_of_key.get(key, OTHER)

    @functools.cached_property
    def _codes_and_parents(self) -> list[tuple[np.ndarray, int]]:
        return list(zip(self.codes, self.parents, strict=True))

    @functools.cached_property
    def _feature_of_key(self) -> dict[int, int]:
        return dict(zip(self.keys.tolist(), self.features.tolist(), strict=True))

    def after_change(self, parent: int, old_features: np.ndarray) -> Self:
        """Follow a field whose features changed. Each new one acts as the old one that is given."""
        pairs = zip(self.parents, self.codes, strict=True)
        codes = [codes[old_features] if number == parent else codes for number, codes in pairs]
        return dataclasses.replace(self, codes=tuple(codes))

    def feature_states(self) -> np.ndarray:
        """Any drift shows in the parents."""
        return np.full(self.size, LOW, np.int32)

    def _table_contents(self, arrays: dict[str, np.ndarray], **meta: Any) -> Contents:
        arrays = arrays | {"keys": self.keys, "features": self.features}
        arrays |= {f"codes{number}": codes for number, codes in enumerate(self.codes)}
        return self._contents(arrays, title=self.title, parents=self.parents, **meta)

    @classmethod
    def _from_table(cls, contents: Contents, **details: Any) -> Self:
        meta = contents.meta
        parents = tuple(int(parent) for parent in meta["parents"])
        codes = [
            contents.array(f"codes{number}", np.int64, None).copy()
            for number in range(len(parents))
        ]
        keys = contents.array("keys", np.int64, None).copy()
        features = contents.array("features", np.uint32, len(keys)).copy()
        table = (parents, tuple(codes), keys, features)
        field = cls(str(meta["column"]), str(meta["title"]), *table, **details)
        if not 0 < len(parents) <= MAX_PARENTS or features.max() >= field.size:
            raise ValueError(f"the table of the field {field.name!r} does not fit it")
        return field


@dataclass(frozen=True, eq=False)
class CellField(CombinationField):
    """Each key has a feature of its own. For a pair of coordinates, it is a cell of a grid."""

    saved_kind = "cells"

    cell_labels: Sequence[str]

    @property
    def name(self) -> str:
        return f"{self.title} ({len(self.keys):,} cells)"

    @property
    def role(self) -> str:
        return "cells"

    @property
    def size(self) -> int:
        return FIRST + len(self.cell_labels)

    def label_of(self, feature: int) -> str:
        return RESERVED_LABELS[feature] if feature < FIRST else self.cell_labels[feature - FIRST]

    def after_change(self, parent: int, old_features: np.ndarray) -> Self:
        """A value that is removed from its field must not live on in a cell's label."""
        changed = super().after_change(parent, old_features)
        if parent not in self.parents:
            return changed
        position = self.parents.index(parent)
        key_codes = self.keys >> CODE_BITS * (len(self.parents) - 1 - position)
        is_reachable = np.isin(key_codes % 2**CODE_BITS, changed.codes[position])
        labels = list(self.cell_labels)
        for feature in self.features[~is_reachable].tolist():
            labels[feature - FIRST] = _REMOVED_CELL
        return dataclasses.replace(changed, cell_labels=labels)

    def to_contents(self) -> Contents:
        return self._table_contents({"labels": pack_texts(self.cell_labels)})

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        labels = unpack_texts(contents.array("labels", np.uint8, None))
        return cls._from_table(contents, cell_labels=labels)


@dataclass(frozen=True, eq=False)
class StatisticField(CombinationField):
    """A key's feature says how many training rows had it, and how their labels differed from all.

    That difference, on the scale of the scores, is the key's *effect*. The features from FIRST on
    are a grid of counts × effects.
    """

    saved_kind = "statistic"
    COUNT_LEVELS = 14  # at steps of 0.5 in log(1 + count)
    EFFECT_LEVELS = 25

    lowest_effect: float
    effect_step: float

    @property
    def name(self) -> str:
        return f"{self.title} (statistics)"

    @property
    def role(self) -> str:
        return "statistics"

    @property
    def size(self) -> int:
        return FIRST + self.COUNT_LEVELS * self.EFFECT_LEVELS

    def features_for(self, counts: np.ndarray, effects: np.ndarray) -> np.ndarray:
        """Return the nearest point of the grid for each count and effect."""
        count_levels = np.rint(2 * np.log1p(counts) - 1).clip(0, self.COUNT_LEVELS - 1)
        effect_levels = np.rint((effects - self.lowest_effect) / self.effect_step)
        effect_levels = effect_levels.clip(0, self.EFFECT_LEVELS - 1)
        features = FIRST + count_levels * self.EFFECT_LEVELS + effect_levels
        return np.where(counts > 0, features, OTHER).astype(np.uint32)

    def grid(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the log(1 + count) and the effect of every feature."""
        count_levels, effect_levels = np.divmod(np.arange(self.size - FIRST), self.EFFECT_LEVELS)
        effects = self.lowest_effect + self.effect_step * effect_levels
        return np.pad((count_levels + 1) / 2, (FIRST, 0)), np.pad(effects, (FIRST, 0))

    def label_of(self, feature: int) -> str:
        if feature < FIRST:
            return "not seen in training"
        count_level, effect_level = divmod(feature - FIRST, self.EFFECT_LEVELS)
        count = round(math.expm1((count_level + 1) / 2))
        amount = f"{count:,} or more" if count_level == self.COUNT_LEVELS - 1 else f"about {count}"
        effect = self.lowest_effect + self.effect_step * effect_level
        return f"{amount} row(s) with effect {effect:+.2f}"

    def to_contents(self) -> Contents:
        return self._table_contents({}, lowest=self.lowest_effect, step=self.effect_step)

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        lowest, step = float(contents.meta["lowest"]), float(contents.meta["step"])
        return cls._from_table(contents, lowest_effect=lowest, effect_step=step)
