"""Guess the roles in a table that has no header, from the values in its first rows."""

import numpy as np
import polars as pl

from factorloom._tables import Table, number_of, try_times
from factorloom._tables.roles import ColumnRoles, first_cells

_SAMPLE_ROWS = 1000
_CELLS_TO_TRY = 20
_COLUMNS_TO_TRY = 20

# The cells that are not empty, for each column.
Samples = dict[str, list[str]]


def is_value(cell: str) -> bool:
    """Return whether a cell holds a number or a time, as no column's name does."""
    is_number = any(number_of(cell, decimal) is not None for decimal in ".,")
    return is_number or _are_times([cell])


def sample_columns(table: Table) -> Samples:
    samples = {}
    for cells in first_cells(table, table.columns).head(_SAMPLE_ROWS):
        texts = cells.cast(pl.String).str.strip_chars().drop_nulls()
        samples[cells.name] = [text for text in texts if text]
    return samples


def guess_checkin_roles(samples: Samples) -> ColumnRoles:
    """The time and the coordinates show by their values. Of the rest, the user comes first."""
    roles = _guess_coordinates(samples)
    columns = list(samples)
    candidates = [column for column in columns[:_COLUMNS_TO_TRY] if column not in roles.values()]
    times = [column for column in candidates if _are_times(samples[column])]
    if len(times) > 1:  # Long ids can pass for epoch times.
        times = [column for column in times if ":" in samples[column][0]]
    if len(times) != 1:
        return roles
    roles["time"] = times[0]

    rest = [column for column in columns if samples[column] and column not in roles.values()]
    # In Foursquare's global check-ins, an offset from UTC follows the time.
    if len(rest) == 3 and columns.index(rest[2]) == columns.index(roles["time"]) + 1:
        roles["offset"] = rest.pop()
    if len(rest) <= 2:
        roles.update(zip(("user", "place"), rest, strict=False))
    return roles


def guess_place_list_roles(samples: Samples) -> ColumnRoles:
    """As for check-ins, except that a lone id is the place's."""
    if len(samples) == 1:
        return {"place": next(iter(samples))}
    roles = guess_checkin_roles(samples)
    if "user" in roles and "place" not in roles:
        roles["place"] = roles.pop("user")
    return roles


def guess_place_table_roles(samples: Samples) -> ColumnRoles:
    """The id comes first, and the name is the first column of words."""
    id_column, *others = samples
    roles = {"place": id_column} | _guess_coordinates({name: samples[name] for name in others})
    for column in others:
        has_words = any(number_of(cell) is None for cell in samples[column][:_CELLS_TO_TRY])
        if has_words and column not in roles.values():
            return roles | {"name": column}
    return roles


def _guess_coordinates(samples: Samples) -> ColumnRoles:
    """Return the first two neighbouring columns of degrees, as the latitude and the longitude."""
    previous = None
    for column, cells in samples.items():
        if not _are_degrees(cells):
            previous = None
        elif previous is None:
            previous = column
        else:
            return {"lat": previous, "lon": column}
    return {}


def _are_degrees(cells: list[str]) -> bool:
    parsed = [number_of(cell.replace(",", ".")) for cell in cells]
    numbers = [number for number in parsed if number is not None]
    n_in_range = sum(abs(number) <= 180 for number in numbers)
    has_fractions = any(number % 1 for number in numbers)
    return 2 * n_in_range > len(cells) and has_fractions


def _are_times(cells: list[str]) -> bool:
    if not cells:
        return False
    series = pl.Series(cells[:_CELLS_TO_TRY], dtype=pl.String)
    return any(np.isnan(try_times(series, order).wall).mean() < 0.5 for order in ("dmy", "mdy"))
