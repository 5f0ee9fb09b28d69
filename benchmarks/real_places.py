"""The real check-in sets, and their five splits."""

from dataclasses import dataclass
from pathlib import Path

from benchmarks.folders import REAL_DATA
from benchmarks.processes import as_flags
from benchmarks.results import Options

CREDIT = (
    "Data: Gowalla and Brightkite, Cho, Myers and Leskovec 2011; "
    "Foursquare, Yang, Zhang, Zheng and Yu 2015."
)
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
        return [self.path("train"), *as_flags(**self.companions, timezone="UTC", split=self.kind)]


PLACE_SPLITS = (
    PlaceSplit("gowalla_nyc", "random"),
    PlaceSplit("brightkite_na", "random"),
    PlaceSplit("foursquare_nyc", "random"),
    PlaceSplit("gowalla_nyc", "future"),
    PlaceSplit("foursquare_nyc", "future"),
)


def chosen_splits(options: Options) -> list[PlaceSplit]:
    """Return the splits that are present, and that `--only` names by their city or their kind."""
    splits = [
        split
        for split in PLACE_SPLITS
        if split.path("train").exists() and options.wants(str(split), split.kind)
    ]
    return splits[:1] if options.quick else splits
