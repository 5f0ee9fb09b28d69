"""Ordinary tables: six that were used in development, and others from the rdatasets package."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks.environments import RDATASETS
from benchmarks.folders import REAL_DATA

_TEST_SHARE = 0.2


@dataclass(frozen=True)
class RealTable:
    """Factorloom is told only `flags`. The peers are told the other keys of `task` too."""

    name: str
    task: dict[str, Any]
    package: str | None = None  # of rdatasets; None for a table of the real data's folder
    dropped: list[str] = field(default_factory=list)  # columns that give the label away
    suits_catboost: bool = True  # It takes hours on some.

    @property
    def flags(self) -> list[str]:
        flags = ["--label", self.task["label"], "--task", self.task["task"]]
        if "exposure" in self.task:
            flags += ["--exposure", self.task["exposure"]]
        if "multi" in self.task:
            flags += ["--multi", f"{self.task['multi']}=|"]
        return flags

    def write(self, folder: Path) -> tuple[Path, Path]:
        """Write the rows to learn and those to test on, and return the two files."""
        paths = folder / "train.csv", folder / "test.csv"
        parts = self._split(folder) if self.package else self._read_parts()
        for part, path in zip(parts, paths, strict=True):
            part.write_csv(path)
        return paths

    def _read_parts(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        files = sorted((REAL_DATA / "tables" / self.name).glob("*.csv.gz"))
        test, *learned = (pl.read_csv(file, infer_schema=False) for file in files)
        return pl.concat(learned), test

    def _split(self, folder: Path) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Test on the last rows of a series, or else on random ones."""
        path = folder / "all.csv"
        RDATASETS.call("export", threads=1, package=self.package, name=self.name, path=path)
        table = pl.read_csv(path, infer_schema=False).drop("rownames", *self.dropped, strict=False)
        table = table.drop_nulls(self.task["label"])
        if not self.task.get("by_time"):
            table = table[np.random.default_rng(0).permutation(table.height)]
        n_test = round(_TEST_SHARE * table.height)
        return table[:-n_test], table[-n_test:]


def development_tables() -> list[RealTable]:
    """Return those that are present."""
    return [
        RealTable(
            path.parent.name,
            json.loads(path.read_text()),
            suits_catboost=path.parent.name not in ("cooking", "motor_claims"),
        )
        for path in sorted(REAL_DATA.glob("tables/*/task.json"))
    ]


def _packaged(package: str, name: str, label: str, task: str, **hints: Any) -> RealTable:
    dropped = hints.pop("dropped", [])
    return RealTable(name, {"label": label, "task": task, **hints}, package, dropped)


# Poor scores on these led to changes, which were chosen on cuts of their training rows.
REVISITED_TABLES = (
    _packaged("modeldata", "ames", "Sale_Price", "regression"),
    _packaged(
        "modeldata", "training_data (small_fine_foods)", "score", "classification", text=["review"]
    ),
    _packaged("modeldata", "Chicago", "ridership", "regression", dates=["date"], by_time=True),
    _packaged("COUNT", "rwm5yr", "docvis", "poisson", ids=["id"], dropped=["hospvis"]),
)
# The lender's own grade, and all that follows from the rate.
_AFTER_THE_RATE = ["grade", "sub_grade", "installment", "loan_status", "balance", "paid_total"]
_AFTER_THE_RATE += ["paid_principal", "paid_interest", "paid_late_fees"]
# No choice in the design was made with these in view. Keep it so, or add others.
UNSEEN_TABLES = (
    _packaged("modeldata", "cells", "class", "classification", dropped=["case"]),
    _packaged("mosaicData", "SaratogaHouses", "price", "regression"),
    _packaged(
        "openintro",
        "loans_full_schema",
        "interest_rate",
        "regression",
        text=["emp_title"],
        ids=["emp_title"],
        dropped=_AFTER_THE_RATE,
    ),
    _packaged("modeldata", "lending_club", "Class", "classification"),
    _packaged("modeldata", "taxi", "tip", "classification"),
    _packaged("modeldata", "check_times", "check_time", "tweedie", dropped=["package"]),
    _packaged("fpp3", "bank_calls", "Calls", "poisson", dates=["DateTime"], by_time=True),
    _packaged(
        "carData",
        "MplsStops",
        "race",
        "classification",
        dates=["date"],
        dropped=["idNum", "preRace"],
    ),
    _packaged(
        "causaldata",
        "restaurant_inspections",
        "inspection_score",
        "regression",
        text=["business_name"],
        ids=["business_name"],
    ),
    _packaged("stevedata", "gss_wages", "realrinc", "regression", ids=["occ10"]),
    _packaged("Ecdat", "MedExp", "med", "tweedie"),
)
