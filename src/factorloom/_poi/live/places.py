"""The catalogue of places. Those of the fit come first, and then those that were added."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from factorloom._poi.data.homes import are_homes
from factorloom._poi.data.visits import Visits, label_of
from factorloom._recommend.ids import IdMap, TextColumn
from factorloom._recommend.privacy import is_shared
from factorloom._runtime.arrays import enlarged

_FACTS = np.dtype([("position", "f8", 2), ("category", "i4"), ("public", "?"), ("home", "?")])


class PlaceRow(NamedTuple):
    """What is known of one place."""

    place: str
    name: str | None
    category: str | None
    lat: float | None
    lon: float | None
    public: bool


class LivePlaces:
    """The ids, labels and positions of places, in columns that can grow."""

    def __init__(self, visits: Visits) -> None:
        self.n_fitted = visits.n_places
        self.ids = IdMap(visits.place_ids)
        self.names = TextColumn(visits.place_names, self.n_fitted)
        self.categories = TextColumn(visits.place_categories, self.n_fitted)
        self.located = not np.isnan(visits.place_coordinates).all()
        self.category_codes: dict[str | None, int] = {None: 0}
        if visits.place_categories is not None:
            # Only the lowest codes are counted separately, so they go to the commonest categories.
            self._encode_categories(_commonest_first(visits.place_categories))

        self._facts = enlarged(np.zeros(0, _FACTS), self.n_fitted)
        self.coordinates[:] = visits.place_coordinates
        self.category[:] = self._encode_categories(self.categories.to_list())
        self.is_home[:] = are_homes(self.categories.to_list(), self.names.to_list())
        if visits.place_public is not None:
            self.public[:] = visits.place_public
        if visits.unvisited is not None:
            unvisited = visits.unvisited.with_columns(pl.col("public").fill_null(False))
            self.add([PlaceRow(*row) for row in unvisited.select(PlaceRow._fields).rows()])

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def coordinates(self) -> np.ndarray:
        """Places × (lat, lon), with NaN where they are not known."""
        return self._facts["position"][: len(self)]

    @property
    def category(self) -> np.ndarray:
        """The code of each place's category."""
        return self._facts["category"][: len(self)]

    @property
    def public(self) -> np.ndarray:
        """Whether the user has declared each place to be public."""
        return self._facts["public"][: len(self)]

    @property
    def is_home(self) -> np.ndarray:
        """Whether any row has labelled each place as a home."""
        return self._facts["home"][: len(self)]

    def shared(
        self, visitors: np.ndarray, min_visitors: int, places: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        """Return whether these places, with these `visitors`, may be shown to anyone."""
        public = self.public[places]
        return is_shared(visitors, min_visitors, public=public, personal=self.is_home[places])

    def label(self, place: int) -> str:
        """Return what a reason calls a place."""
        return label_of(self.ids[place], self.names[place], self.categories[place])

    def add(self, rows: Sequence[PlaceRow]) -> None:
        """Give the next codes to these new places."""
        if not rows:
            return
        ids, names, categories, lat, lon, public = zip(*rows, strict=True)
        new = slice(len(self), len(self) + len(rows))
        if new.stop > len(self._facts):
            self._facts = enlarged(self._facts, new.stop)
        self.ids.extend(ids)
        self.names.extend(names)
        self.categories.extend(categories)
        self.coordinates[new] = np.array([lat, lon], float).T
        self.category[new] = self._encode_categories(categories)
        self.public[new] = public
        self.is_home[new] = are_homes(categories, names)
        self.located = self.located or not np.isnan(self.coordinates[new]).all()

    def row(self, place: int) -> PlaceRow:
        lat, lon = self._facts["position"][place].tolist()
        labels = self.names[place], self.categories[place]
        return PlaceRow(str(self.ids[place]), *labels, lat, lon, bool(self._facts["public"][place]))

    def added_rows(self) -> list[PlaceRow]:
        """Return the places that had no check-in in the fit."""
        return [self.row(place) for place in range(self.n_fitted, len(self))]

    def _encode_categories(self, categories: Sequence[str | None]) -> list[int]:
        codes = self.category_codes
        return [codes.setdefault(name, len(codes)) for name in categories]


def _commonest_first(categories: pl.Series) -> list[str | None]:
    counted = categories.drop_nulls().alias("name").value_counts()
    return counted.sort("count", "name", descending=True)["name"].to_list()
