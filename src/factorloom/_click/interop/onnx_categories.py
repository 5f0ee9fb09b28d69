"""Categories in an ONNX graph: from text, in any spelling that the graph can follow, to features."""

import re
import unicodedata

from factorloom._click.interop.onnx_text import cut, joined, matches, stripped
from factorloom._fm.encoding.fields import FIRST, MISSING, OTHER, Categories
from factorloom._fm.encoding.spellings import Spelling
from factorloom._fm.models.graph import Node
from factorloom._tables.text import SPACES

_NOT_FOUND = -1
_WHOLE = r"(0|-?[1-9][0-9]*)"
_DECIMAL = r"-?[0-9]+\.[0-9]+"
_ASCII = r"[\x00-\x7f]*"
# Cells that `text_of` respells and the graph cannot.
_UNUSUAL = rf"(?s)[{SPACES}].*|.*[{SPACES}]|.*\xa0.*|-?[0-9](\.[0-9]+)?[eE]\+[0-9]{{1,2}}|[０-９]+"


def read_categories(field: Categories, spelling: Spelling | None, cells: Node) -> tuple[Node, Node]:
    """Each cell's feature, and whether it may be a known value in a spelling that the graph cannot follow."""
    exact, any_case = _tables(field, spelling)
    cells = stripped(cells)
    if any(re.fullmatch(_WHOLE, text) for text in any_case):
        cells = matches(cells, rf"{_WHOLE}\.0+").choose(cut(cells, ".")[0], cells)
    if any(text != text.upper() for text in any_case):
        features = _look_up(cells, exact)
        features = features.equals(_NOT_FOUND).choose(
            _look_up_in_any_case(cells, any_case), features
        )
    else:
        features = _look_up(cells, any_case | exact)
    unknown = features.equals(_NOT_FOUND)
    return unknown.choose(OTHER, features), unknown & matches(cells, _UNUSUAL)


def _tables(field: Categories, spelling: Spelling | None) -> tuple[dict[str, int], dict[str, int]]:
    """The features of texts that must match exactly, and of ASCII texts in lower case that may be in any."""
    exact = {"": MISSING}
    any_case = {text: field.encode_one(text) for text in field.aliases.synonyms}
    may_have_commas = spelling is None or spelling.decimal == ","
    for feature, (text, has_twin) in enumerate(
        zip(field.values, field.aliases.has_twin, strict=True), FIRST
    ):
        if text.isascii() and not has_twin:
            any_case[text.lower()] = feature
        else:
            exact |= {variant: field.encode_one(variant) for variant in _variants(text)}
        if (
            may_have_commas
            and re.fullmatch(_DECIMAL, text)
            and field.encode_one(text.replace(".", ",")) == OTHER
        ):
            exact[text.replace(".", ",")] = feature
    if spelling:
        exact |= {
            cell.strip(" "): field.encode_one(value) for cell, value in spelling.respelled.items()
        }
    return exact, any_case


def _variants(text: str) -> list[str]:
    """The usual letter cases of a text, with accents composed and apart."""
    cases = (text, text.lower(), text.upper(), text.title(), text.capitalize())
    return [unicodedata.normalize(form, case) for case in cases for form in ("NFC", "NFD")]


def _look_up(texts: Node, table: dict[str, int]) -> Node:
    entries = {"keys_strings": list(table), "values_int64s": list(table.values())}
    return texts.graph(
        "LabelEncoder", texts, domain="ai.onnx.ml", default_int64=_NOT_FOUND, **entries
    )


def _look_up_in_any_case(texts: Node, table: dict[str, int]) -> Node:
    """Only ASCII is lowered alike by every runtime and locale. A full stop is added, as some drop empty texts."""
    texts = joined(matches(texts, _ASCII).choose(texts, ""), ".")
    lowered = texts.graph(
        "StringNormalizer", texts, case_change_action="LOWER", is_case_sensitive=1, locale="C"
    )
    return _look_up(lowered, {f"{text}.": feature for text, feature in table.items()})
