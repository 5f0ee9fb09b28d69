"""Tell a home by its label. A home is private, however many people have been there."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np

_OWNER = r"(?:(?:private|my|own|family|friend'?s?|user'?s?) )?"
_DWELLING = (
    r"homes?|house|town ?(?:house|home)s?|flat|dwelling|dorm(?:itory)?|residences?"
    r"|residential(?: building| area)?|housing(?: development)?"
    r"|apartments?(?: or condo| building| complex)?|condo(?:minium)?s?"
    r"|zuhause|wohnung|domicile|domicilio|casa|hogar|residencia|residência|自宅"
)
_HOME = re.compile(rf"{_OWNER}(?:{_DWELLING})(?: private)?")
_BETWEEN_PARTS = re.compile(r"[^\w\s'&+-]| - ")

# Beside one of these words, a bare `Home` or `House` is a shop's department or a kind of music.
_BARE_WORDS = ("home", "house")
_TRADE = re.compile(
    r"\b(garden|diy|shops?|shopping|stores?|retail|furniture|decor|hardware|music|nightlife)\b"
)
_PRIVATE = re.compile(r"\bpriv[aé]")
_VAGUE_CATEGORIES = {"other", "others", "unknown", "misc", "general", "none", "uncategorized"}


def are_homes(categories: Iterable[str | None], names: Iterable[str | None]) -> np.ndarray:
    """Return whether each place is a home: by its category, or by its name if that says nothing."""
    categories = list(categories)
    vague = {text for text in set(categories) if not text or text.lower() in _VAGUE_CATEGORIES}
    labels = []
    for category, name in zip(categories, names, strict=True):
        labels.append(name if category in vague else category)
    home_labels = {label for label in set(labels) if label and marks_a_home(label)}
    return np.array([label in home_labels for label in labels], bool)


def marks_a_home(label: str) -> bool:
    """Return whether a whole part of the label names a dwelling.

    `Residence > Home (private)` is a home. `Funeral Home` and `Shopping > Home` are not.
    """
    text = unicodedata.normalize("NFKC", label).casefold().replace("_", " ")
    parts = [" ".join(part.split()) for part in _BETWEEN_PARTS.split(text)]
    dwellings = [part for part in parts if _HOME.fullmatch(part)]
    if not dwellings:
        return False
    is_ambiguous = all(part in _BARE_WORDS for part in dwellings) and not _PRIVATE.search(text)
    return not (is_ambiguous and _TRADE.search(text))
