"""Encoding a category column in an ONNX graph, in every spelling that the graph can recognise."""

import re
import unicodedata

from factorloom._click.interop.onnx_spellings import CellNormaliser
from factorloom._click.interop.onnx_text import concat, matches, partition
from factorloom._fm.encoding.fields import FIRST, MISSING, OTHER, CategoryField
from factorloom._fm.encoding.spellings import Spelling
from factorloom._fm.models.graph import Node

NOT_FOUND = -1
_INTEGER = r"(0|-?[1-9][0-9]*)"
_DECIMAL = r"-?[0-9]+\.[0-9]+"
_ASCII = r"[\x00-\x7f]*"


def read_categories(
    field: CategoryField, spelling: Spelling | None, cells: Node
) -> tuple[Node, Node]:
    """Return each cell's feature, and which cells are unreadable.

    A cell is unreadable if it is not found, but might be a known value in an unusual spelling.
    """
    normaliser = CellNormaliser(spelling)
    exact, caseless = _lookup_tables(field, spelling, normaliser)
    cells = normaliser.normalise(cells)
    if any(re.fullmatch(_INTEGER, text) for text in caseless):
        is_whole_float = matches(cells, rf"{_INTEGER}\.0+")
        integer_part, _ = partition(cells, ".")
        cells = is_whole_float.choose(integer_part, cells)
    if any(text != text.upper() for text in caseless):
        features = look_up(cells, exact)
        features = features.equals(NOT_FOUND).choose(look_up_caseless(cells, caseless), features)
    else:
        features = look_up(cells, caseless | exact)
    is_unknown = features.equals(NOT_FOUND)
    is_unreadable = is_unknown & matches(cells, normaliser.unreadable_pattern)
    return is_unknown.choose(OTHER, features), is_unreadable


def _lookup_tables(
    field: CategoryField, spelling: Spelling | None, normaliser: CellNormaliser
) -> tuple[dict[str, int], dict[str, int]]:
    """Return two maps from text to feature.

    The keys of the first must match exactly. Those of the second are ASCII in lower case, and match
    a cell in any case.
    """
    exact = {"": MISSING}
    caseless = {text: field.encode_one(text) for text in field.aliases.synonyms}
    may_have_decimal_commas = spelling is None or spelling.decimal == ","
    values = zip(field.values, field.aliases.has_twin, strict=True)
    for feature, (text, has_case_twin) in enumerate(values, FIRST):
        if text.isascii() and not has_case_twin:
            caseless[text.lower()] = feature
        else:
            for variant in _case_variants(text):
                exact[variant] = field.encode_one(variant)
        if may_have_decimal_commas and re.fullmatch(_DECIMAL, text):
            with_comma = text.replace(".", ",")
            if field.encode_one(with_comma) == OTHER:
                exact[with_comma] = feature
    if spelling:
        for cell, value in spelling.respelled.items():
            exact[normaliser.normalise_key(cell)] = field.encode_one(value)
    exact |= normaliser.extra_keys(caseless)
    return exact, caseless


def _case_variants(text: str) -> list[str]:
    """Return the usual letter cases of a text, with its accents both composed and decomposed."""
    variants = []
    for case in (text, text.lower(), text.upper(), text.title(), text.capitalize()):
        variants += [unicodedata.normalize("NFC", case), unicodedata.normalize("NFD", case)]
    return variants


def look_up(texts: Node, table: dict[str, int]) -> Node:
    return texts.graph(
        "LabelEncoder",
        texts,
        domain="ai.onnx.ml",
        default_int64=NOT_FOUND,
        keys_strings=list(table),
        values_int64s=list(table.values()),
    )


def look_up_caseless(texts: Node, table: dict[str, int]) -> Node:
    # Only ASCII is lowered in the same way by every runtime and locale.
    texts = matches(texts, _ASCII).choose(texts, "")
    # Some runtimes drop empty texts, so every text and key ends with a full stop.
    texts = concat(texts, ".")
    lowered = texts.graph(
        "StringNormalizer", texts, case_change_action="LOWER", is_case_sensitive=1, locale="C"
    )
    return look_up(lowered, {f"{text}.": feature for text, feature in table.items()})
