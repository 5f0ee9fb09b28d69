"""The real check-in sets, and their five splits."""

from dataclasses import dataclass
from pathlib import Path

from benchmarks.folders import REAL_DATA
from benchmarks.results import Options

CREDIT = "Data: Gowalla and Brightkite, Cho, Myers and Leskovec 2011; Foursquare, Yang, Zhang, Zheng and Yu 2015."
ABSENT = f"There are no check-ins in {REAL_DATA}. Set FACTORLOOM_DATA to their folder."


@dataclass(frozen=True)
class PlaceSplit:
    city: str
    kind: str

    def __str__(self) -> str:
        return f"{self.city}/{self.kind}"

    def path(self, part: str) -> Path:
        return REAL_DATA / "checkins" / self.city / self.kind / f"{part}.csv.gz"

    @property
    def companions(self) -> dict[str, Path]:
        """The files of friends and of places, where the set has them."""
        paths = {
            name: REAL_DATA / "checkins" / self.city / f"{name}.csv.gz"
            for name in ("friends", "places")
        }
        return {name: path for name, path in paths.items() if path.exists()}

    @property
    def arguments(self) -> list[object]:
        """The training data, as `poi fit` and `poi compare` take it."""
        companions = [
            word for name, path in self.companions.items() for word in (f"--{name}", path)
        ]
        return [self.path("train"), *companions, "--timezone", "UTC", "--split", self.kind]


PLACE_SPLITS = (
    *(PlaceSplit(city, "random") for city in ("gowalla_nyc", "brightkite_na", "foursquare_nyc")),
    *(PlaceSplit(city, "future") for city in ("gowalla_nyc", "foursquare_nyc")),
)


def chosen_splits(options: Options) -> list[PlaceSplit]:
    """Those that are present, and that `--only` names by their beginning or their kind."""
    splits = [
        each
        for each in PLACE_SPLITS
        if each.path("train").exists() and options.wants(str(each), each.kind)
    ]
    return splits[: 1 if options.quick else None]
