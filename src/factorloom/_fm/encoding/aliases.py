"""Other spellings of a column's known values: another letter case, 1 for true, or 0.00001 for 1e-05."""

import re

import numpy as np
import polars as pl

from factorloom._fm.encoding.vocabulary import FIRST, OTHER, Vocabulary
from factorloom._tables.numbers import MISSING_WORDS

_BOOLEAN_PAIRS = (("false", "true"), ("0", "1"), ("no", "yes"))
_SMALL_FLOAT = re.compile(r"-?[0-9](\.[0-9]+)?e-[0-9]+")
_MOST_VALUES_FOR_SYNONYMS = 2000


class Aliases:
    """Finds the known value for a text that is not spelled as any is.

    Known values that differ only in letter case are twins. A third spelling of theirs stays unknown.
    """

    def __init__(self, values: Vocabulary) -> None:
        self._lowered = values.lowered()
        self.has_twin = (
            np.zeros(len(values), bool) if self._lowered is values else self._lowered.repeated()
        )
        self.synonyms: dict[str, str] = {}  # from a text to a known value, both in lower case
        if len(values) <= _MOST_VALUES_FOR_SYNONYMS:
            known = set(self._lowered)
            synonyms = _boolean_synonyms(known) | _float_synonyms(known)
            self.synonyms = {text: value for text, value in synonyms.items() if text not in known}

    def find(self, texts: pl.Series) -> np.ndarray:
        """Each text's feature, or OTHER."""
        texts = texts.str.to_lowercase()
        if self.synonyms:
            texts = texts.replace(self.synonyms)
        features = self._lowered.find(texts, buckets=0, tidy=True)
        found = np.flatnonzero(features >= FIRST)
        features[found[self.has_twin[features[found] - FIRST]]] = OTHER
        return features

    def find_one(self, text: str) -> int:
        text = text.lower()
        feature = self._lowered.find_one(self.synonyms.get(text, text))
        return OTHER if feature is None or self.has_twin[feature - FIRST] else feature


def _boolean_synonyms(known: set[str]) -> dict[str, str]:
    """For a column of Booleans, the other ways to write them. A lone `1` or `no` does not show that it is one."""
    words = known.difference(MISSING_WORDS)
    for own in _BOOLEAN_PAIRS:
        if words == set(own) or (own == _BOOLEAN_PAIRS[0] and words <= set(own)):
            return {
                pair[side]: own[side]
                for pair in _BOOLEAN_PAIRS
                for side in (0, 1)
                if own[side] in words
            }
    return {}


def _float_synonyms(known: set[str]) -> dict[str, str]:
    """Python writes 1e-05 where other programs write 0.00001 or 1e-5."""
    synonyms = {}
    for value in filter(_SMALL_FLOAT.fullmatch, sorted(known)):
        synonyms[np.format_float_positional(float(value))] = value
        synonyms[value.replace("e-0", "e-")] = value
    return synonyms
