"""A fitted place model under its name, and its form in a model file."""

from dataclasses import dataclass
from typing import Self

from factorloom._poi.catalog import PlaceCatalog
from factorloom._poi.data.splits import split_kind
from factorloom._poi.data.storage import visits_from_contents, visits_to_contents
from factorloom._poi.models.base import Model
from factorloom._poi.registry import model_class
from factorloom._storage import Contents


@dataclass(frozen=True, eq=False)
class FittedPlaces:
    name: str
    model: Model
    split: str
    seed: int
    catalog: PlaceCatalog

    def to_contents(self) -> Contents:
        meta = {"model": self.name, "split": self.split, "seed": self.seed}
        contents = Contents(meta | {"settings": self.model.settings, "given": self.model.given})
        contents.add("checkins", visits_to_contents(self.model.visits))
        contents.add("state", self.model.state())
        return contents

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        meta, kind = contents.meta, model_class(contents.meta["model"])
        model, visits = kind(**meta["given"]), visits_from_contents(contents.part("checkins"))
        model.settings, model.visits = kind(**meta["settings"]).settings, visits
        model.restore(contents.part("state"))
        return cls(meta["model"], model, split_kind(visits, meta["split"]), meta["seed"], PlaceCatalog(visits))
