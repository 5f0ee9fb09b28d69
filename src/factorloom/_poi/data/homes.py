"""Telling a home by its label. A home is private however many people have been there."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np

_OWNER = r"(?:(?:private|my|own|family|friend'?s?|user'?s?) )?"
_DWELLING = (
    r"homes?|house|flat|dwelling|residences?|residential(?: building| area)?|housing(?: development)?"
    r"|apartments?(?: or condo| building| complex)?|condo(?:minium)?s?"
    r"|zuhause|wohnung|domicile|domicilio|hogar|residencia|residência|自宅"
)
_HOME = re.compile(rf"{_OWNER}(?:{_DWELLING})(?: private)?")
_BETWEEN_PARTS = re.compile(r"[^\w\s'&+-]| - ")


def are_homes(categories: Iterable[str | None], names: Iterable[str | None]) -> np.ndarray:
    """Whether each place is a home, by its category, or by its name if it has no category."""
    labels = [category or name for category, name in zip(categories, names, strict=True)]
    homes = {label for label in set(labels) if label and _marks_a_home(label)}
    return np.array([label in homes for label in labels], bool)


def _marks_a_home(label: str) -> bool:
    """A whole part of the label must say so: `Residence > Home (private)` does, and `Funeral Home` does not."""
    plain = unicodedata.normalize("NFKC", label).casefold().replace("_", " ")
    parts = _BETWEEN_PARTS.split(plain)
    return any(_HOME.fullmatch(" ".join(part.split())) for part in parts)
