"""What was measured: as plain values, as a table and as a page."""

import copy
from abc import ABC, abstractmethod
from importlib import import_module
from typing import TYPE_CHECKING, Any

import polars as pl

from factorloom._metrics.ranking import CUTOFFS, MAIN, METRICS
from factorloom._runtime.extras import require_extra
from factorloom._runtime.files import PathLike, check_output
from factorloom._runtime.forks import fork_safe

if TYPE_CHECKING:
    from factorloom._click.evaluation import ScoredRows
    from factorloom._poi.data.visits import Visits


class Result(ABC):
    def __init__(self, figures: dict[str, Any]) -> None:
        self._figures = figures

    def to_dict(self) -> dict[str, Any]:
        """Every figure, as the command prints them in JSON."""
        return copy.deepcopy(self._figures)

    @fork_safe
    def table(self) -> pl.DataFrame:
        """The main figures."""
        return pl.DataFrame(self._records(), infer_schema_length=None)

    @abstractmethod
    def _records(self) -> list[dict[str, Any]]: ...

    def __repr__(self) -> str:
        return f"{type(self).__name__}, {self.table()}"


class ClickEvaluation(Result):
    """A click model on labelled rows. Its table has one row, or one for each segment, the largest first."""

    def __init__(self, scored: "ScoredRows") -> None:
        super().__init__(scored.metrics())
        self._scored = scored

    def _records(self) -> list[dict[str, Any]]:
        return self._figures.get(
            "segments", [{name: value for name, value in self._figures.items() if name != "drift"}]
        )

    @fork_safe
    def report(self, path: PathLike, subject: str = "") -> None:
        """Write one offline page, with the worst segments, field importance, the strongest crosses and the curves."""
        _write_report("clicks", path, self._figures, self._scored, subject)


class RankingEvaluation(Result):
    """A recommender on held-out rows. Its table has one row for each length of list."""

    def _records(self) -> list[dict[str, Any]]:
        return [
            {"k": k} | {name: self._figures[f"{name}@{k}"] for name in METRICS} for k in CUTOFFS
        ]


class ItemEvaluation(RankingEvaluation):
    """An item recommender on held-out events. Its figures also hold those of popular items, and of some groups."""

    def __init__(self, figures: dict[str, Any], about: dict[str, Any]) -> None:
        super().__init__(figures)
        self._about = about

    @fork_safe
    def report(self, path: PathLike, subject: str = "") -> None:
        """Write one offline page, with the figures by length of list, by history and by popularity."""
        _write_report("items", path, self._figures, self._about, subject)


class NextEvaluation(Result):
    """A recommender on a replay of later check-ins. Its table has a row for `any` place, and one for `new` places."""

    def _records(self) -> list[dict[str, Any]]:
        return [{"list": name} | _of_replay(self._figures[name]) for name in ("any", "new")]


class ExperimentResult(Result):
    def __init__(self, figures: dict[str, Any], visits: "Visits") -> None:
        super().__init__(figures)
        self._visits = visits

    @fork_safe
    def report(self, path: PathLike, subject: str = "") -> None:
        """Write one offline page, with the figures, their method and a map of the check-ins."""
        _write_report("places", path, self._figures, self._visits, subject)


class Comparison(ExperimentResult):
    """Models side by side. Its table has the best first, with 95% intervals; a `gain` of 0.05 is 5% in Recall@10.

    On the next split it has a row for each list and model, and the gain is in MRR@10.
    """

    def _records(self) -> list[dict[str, Any]]:
        models = self._figures["models"].items()
        if self._figures["split"] != "next":
            return [{"model": name} | _at_ten(model) | _gains(model) for name, model in models]
        return [
            {"list": part, "model": name} | _of_replay(model[part]) | _gains(model[part])
            for part in ("any", "new")
            for name, model in sorted(models, key=lambda item: -item[1][part].get("mrr@10", 0))
        ]


class Study(ExperimentResult):
    """One model as its settings move. Its table has a row for each value, whose figures are null if its fit failed."""

    def _records(self) -> list[dict[str, Any]]:
        return [
            {"setting": setting, "value": point["value"]}
            | ({} if "failed" in point else _at_ten(point))
            for setting, curve in self._figures["study"]["curves"].items()
            for point in curve
        ]


def _at_ten(figures: dict[str, Any]) -> dict[str, Any]:
    low, high = figures["intervals"][MAIN]
    record = {MAIN: figures[MAIN], "recall_low": low, "recall_high": high}
    return (
        record
        | {f"{name}@10": figures[f"{name}@10"] for name in METRICS}
        | {"fit_seconds": figures["fit_seconds"]}
    )


def _of_replay(figures: dict[str, Any]) -> dict[str, Any]:
    intervals = figures.get("intervals", {})
    low, high = intervals.get("mrr@10", (None, None))
    return {name: figures[name] for name in ("queries", *intervals)} | {
        "mrr_low": low,
        "mrr_high": high,
    }


def _gains(figures: dict[str, Any]) -> dict[str, Any]:
    gain = figures.get("gain", {})
    low, high = gain.get("relative_interval") or (None, None)
    return {"gain": gain.get("relative"), "gain_low": low, "gain_high": high}


def _write_report(job: str, path: PathLike, *contents: Any) -> None:
    require_extra("report")
    check_output(path)
    import_module(f"factorloom.evaluation._report.{job}").write_report(path, *contents)
