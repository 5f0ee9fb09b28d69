"""The kinds of field, one to a file. A field turns the cells of one column into features.

To add a kind, write a subclass of `Field` in a new file, and list it in `FIELD_TYPES`.
"""

from factorloom._fm.encoding.fields.base import Field, FieldFeatures
from factorloom._fm.encoding.fields.categories import CategoryField, split_items
from factorloom._fm.encoding.fields.combinations import CellField, CombinationField, StatisticField
from factorloom._fm.encoding.fields.dates import DateField
from factorloom._fm.encoding.fields.embeddings import EmbeddingField
from factorloom._fm.encoding.fields.numbers import COARSE, MIN_COUNT_FOR_ID, Binning, NumberField
from factorloom._fm.encoding.fields.vectors import VectorField, is_scalar_number
from factorloom._fm.encoding.fields.words import WordField
from factorloom._fm.encoding.vocabulary import FIRST, MISSING, OTHER
from factorloom._storage import Contents

__all__ = [
    "COARSE",
    "FIELD_TYPES",
    "FIRST",
    "MIN_COUNT_FOR_ID",
    "MISSING",
    "OTHER",
    "Binning",
    "CategoryField",
    "CellField",
    "CombinationField",
    "DateField",
    "EmbeddingField",
    "Field",
    "FieldFeatures",
    "NumberField",
    "StatisticField",
    "VectorField",
    "WordField",
    "is_scalar_number",
    "load_field",
    "split_items",
]

# A new column is offered to each type's `detect` in this order. A vector is written like a list, so
# vectors come first.
FIELD_TYPES: tuple[type[Field], ...] = (
    EmbeddingField,
    VectorField,
    CategoryField,
    DateField,
    NumberField,
)
# These are made beside a column's other fields, or from them.
_FURTHER_TYPES: tuple[type[Field], ...] = (WordField, CellField, StatisticField)


def load_field(contents: Contents) -> Field:
    for field_type in (*FIELD_TYPES, *_FURTHER_TYPES):
        if field_type.saved_kind == contents.meta["kind"]:
            return field_type.from_contents(contents)
    raise ValueError(f"the field {contents.meta['column']!r} is of no known kind")
