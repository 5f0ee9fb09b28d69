"""Other spellings of a known value: another letter case, 1 for true, or 0.00001 for 1e-05."""

import re

import numpy as np
import polars as pl

from factorloom._fm.encoding.vocabulary import FIRST, OTHER, PackedTexts, Vocabulary
from factorloom._tables.numbers import MISSING_WORDS

_BOOLEAN_PAIRS = (("false", "true"), ("0", "1"), ("no", "yes"))
_SMALL_FLOAT = re.compile(r"-?[0-9](\.[0-9]+)?e-[0-9]+")
_MAX_VALUES_FOR_SYNONYMS = 2000


class Aliases:
    """Finds the known value that a text stands for, when it matches none exactly.

    Known values that differ only in letter case, such as `us` and `US`, are called twins. A third
    spelling, such as `Us`, could be either, so it stays unknown.
    """

    def __init__(self, values: Vocabulary) -> None:
        self._lowered = values.lowered()
        if self._lowered is values:
            self.has_twin = np.zeros(len(values), bool)
        else:
            self.has_twin = self._lowered.is_duplicated()
        self.synonyms: dict[str, str] = {}  # from a text to a known value, both in lower case
        if len(values) <= _MAX_VALUES_FOR_SYNONYMS:
            known = set(self._lowered)
            synonyms = _boolean_synonyms(known) | _float_synonyms(known)
            self.synonyms = {text: value for text, value in synonyms.items() if text not in known}

    def find(self, texts: pl.Series) -> np.ndarray:
        """Return each text's feature, or OTHER."""
        texts = texts.str.to_lowercase()
        if self.synonyms:
            texts = texts.replace(self.synonyms)
        features = self._lowered.find(PackedTexts.of(texts), buckets=0, normalised=True)
        found_rows = np.flatnonzero(features >= FIRST)
        is_ambiguous = self.has_twin[features[found_rows] - FIRST]
        features[found_rows[is_ambiguous]] = OTHER
        return features

    def find_ascii(self, texts: PackedTexts, features: np.ndarray) -> None:
        """Do as `find` does, in place, for the features that are OTHER. It has no `synonyms`."""
        self._lowered.find_lowered(texts, self.has_twin, features)

    def find_one(self, text: str) -> int:
        text = text.lower()
        feature = self._lowered.find_one(self.synonyms.get(text, text))
        return OTHER if feature is None or self.has_twin[feature - FIRST] else feature


def _boolean_synonyms(known: set[str]) -> dict[str, str]:
    """For a column of Booleans, return the other ways to write its values."""
    words = known.difference(MISSING_WORDS)
    # A lone `true` shows that a column is Boolean, but a lone `1` or `no` does not.
    if words <= {"false", "true"}:
        matching_pairs = [("false", "true")]
    else:
        matching_pairs = [pair for pair in _BOOLEAN_PAIRS if words == set(pair)]
    synonyms = {}
    for own_false, own_true in matching_pairs:
        for other_false, other_true in _BOOLEAN_PAIRS:
            synonyms[other_false] = own_false
            synonyms[other_true] = own_true
    return {text: value for text, value in synonyms.items() if value in words}


def _float_synonyms(known: set[str]) -> dict[str, str]:
    """Python writes 1e-05 where other programs write 0.00001 or 1e-5."""
    synonyms = {}
    for value in filter(_SMALL_FLOAT.fullmatch, sorted(known)):
        synonyms[np.format_float_positional(float(value))] = value
        synonyms[value.replace("e-0", "e-")] = value
    return synonyms
