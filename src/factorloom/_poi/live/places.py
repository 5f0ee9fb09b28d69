"""What is known of every place: those of the fit first, then those that nobody had visited by then."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import polars as pl

from factorloom._poi.data.homes import are_homes
from factorloom._poi.data.visits import PLACE_FACTS, Visits, label_of
from factorloom._poi.live.counts import enlarged
from factorloom._recommend.privacy import is_shared
from factorloom._recommend.query.catalog import texts_at

PlaceRow = tuple[
    str, str | None, str | None, float | None, float | None, bool
]  # As in PLACE_FACTS.
_FACTS = np.dtype([("position", "f8", 2), ("category", "i4"), ("public", "?"), ("home", "?")])


class Texts:
    """A column of texts that grows with no copy."""

    def __init__(self, fitted: pl.Series | None, size: int) -> None:
        self._fitted, self._size = fitted, size
        self.later: list[str | None] = []
        self.exists = fitted is not None

    def __len__(self) -> int:
        return self._size + len(self.later)

    def __getitem__(self, row: int) -> str | None:
        if row >= self._size:
            return self.later[row - self._size]
        return None if self._fitted is None else self._fitted[int(row)]

    def at(self, rows: np.ndarray) -> pl.Series:
        if self._fitted is not None and rows.max(initial=0) < self._size:
            return texts_at(self._fitted, rows)
        return pl.Series([self[row] for row in rows.tolist()], dtype=pl.String)

    def to_list(self) -> list[str | None]:
        return (
            [None] * self._size if self._fitted is None else self._fitted.to_list()
        ) + self.later

    def extend(self, texts: Sequence[str | None]) -> None:
        self.later += texts
        self.exists = self.exists or any(texts)


class Ids(Texts):
    """Distinct texts, which can be looked up."""

    @cached_property
    def codes(self) -> dict[str | None, int]:
        return {text: code for code, text in enumerate(self.to_list())}

    def extend(self, texts: Sequence[str | None]) -> None:
        if "codes" in vars(self):
            self.codes.update((text, code) for code, text in enumerate(texts, len(self)))
        super().extend(texts)


class LivePlaces:
    def __init__(self, visits: Visits) -> None:
        self.n_fitted = size = visits.n_places
        self.ids = Ids(visits.place_ids, size)
        self.names, self.categories = (
            Texts(visits.place_names, size),
            Texts(visits.place_categories, size),
        )
        self.located = not np.isnan(visits.place_coordinates).all()
        self.category_codes: dict[str | None, int] = {None: 0}
        if (
            visits.place_categories is not None
        ):  # The commonest get the lowest codes, since only those are counted.
            found = (
                visits.place_categories.drop_nulls()
                .alias("name")
                .value_counts()
                .sort("count", "name")
            )
            self._coded(found["name"].reverse().to_list())
        self._facts = enlarged(np.zeros(0, _FACTS), size)
        self.coordinates[:], self.category[:] = (
            visits.place_coordinates,
            self._coded(self.categories.to_list()),
        )
        self.public[:] = False if visits.place_public is None else visits.place_public
        self._facts["home"][:size] = are_homes(self.categories.to_list(), self.names.to_list())
        if visits.unvisited is not None:
            self.add(visits.unvisited.with_columns(pl.col("public").fill_null(False)).rows())

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def coordinates(self) -> np.ndarray:
        return self._facts["position"][: len(self)]

    @property
    def category(self) -> np.ndarray:
        return self._facts["category"][: len(self)]

    @property
    def public(self) -> np.ndarray:
        return self._facts["public"][: len(self)]

    def shared(
        self, visitors: np.ndarray, min_visitors: int, places: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        """Whether each of these places may be shown to people who have not been there, given its `visitors`."""
        homes = self._facts["home"][: len(self)]
        return is_shared(visitors, min_visitors, public=self.public[places], personal=homes[places])

    def label(self, place: int) -> str:
        return label_of(self.ids[place], self.names[place], self.categories[place])

    def add(self, rows: Sequence[PlaceRow]) -> None:
        if not rows:
            return
        ids, names, categories, lat, lon, public = zip(*rows, strict=True)
        new = slice(len(self), len(self) + len(rows))
        if new.stop > len(self._facts):
            self._facts = enlarged(self._facts, new.stop)
        for column, texts in ((self.ids, ids), (self.names, names), (self.categories, categories)):
            column.extend(texts)
        self.coordinates[new] = np.array([lat, lon], float).T
        self.category[new], self.public[new] = self._coded(categories), public
        self._facts["home"][new] = are_homes(categories, names)
        self.located = self.located or not np.isnan(self.coordinates[new]).all()

    def later(self) -> pl.DataFrame:
        """The places that were not in the fit."""
        new = slice(self.n_fitted, None)
        columns = (
            self.ids.later,
            self.names.later,
            self.categories.later,
            *self.coordinates[new].T,
            self.public[new],
        )
        return pl.DataFrame(dict(zip(PLACE_FACTS, columns, strict=True)), PLACE_FACTS)

    def _coded(self, categories: Sequence[str | None]) -> list[int]:
        return [
            self.category_codes.setdefault(name, len(self.category_codes)) for name in categories
        ]
