"""The results that the public functions return: as plain values, as a table and as a page.

Reports need the `report` extra, so their modules are imported only when one is written.
"""

import copy
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

import polars as pl

from factorloom._runtime.extras import require_extra
from factorloom._runtime.files import PathLike, check_output
from factorloom._runtime.forks import ForkSafe
from factorloom.evaluation._questions import NEW_PLACES, Question, compared_questions
from factorloom.evaluation._scores import CUTOFFS, LIST_METRICS, MRR, RECALL, Figures

if TYPE_CHECKING:
    from factorloom._click.scoring import ScoredRows
    from factorloom._poi.data.visits import Visits

PUBLIC_MODULE = "factorloom.evaluation"


class Result(ForkSafe, ABC):
    """Figures that were measured. Each subclass chooses the rows of its table."""

    _runs_in_process = ("to_dict",)

    def __init__(self, figures: Figures) -> None:
        self._figures = figures

    def to_dict(self) -> Figures:
        """Every figure, as the command prints them in JSON."""
        return copy.deepcopy(self._figures)

    def table(self) -> pl.DataFrame:
        """The main figures."""
        return pl.DataFrame(self._table_rows(), infer_schema_length=None)

    @abstractmethod
    def _table_rows(self) -> list[Figures]: ...

    def __repr__(self) -> str:
        return f"{type(self).__name__}, {self.table()}"


class ClickEvaluation(Result):
    """A click model on labelled rows. Its table has one row, or one for each segment."""

    __module__ = PUBLIC_MODULE

    def __init__(self, scored: "ScoredRows") -> None:
        from factorloom.evaluation._clicks.figures import click_figures

        super().__init__(click_figures(scored))
        self._scored = scored

    def _table_rows(self) -> list[Figures]:
        if "segments" in self._figures:
            return self._figures["segments"]
        return [
            {name: value for name, value in self._figures.items() if not isinstance(value, list)}
        ]

    def report(self, path: PathLike, subject: str = "") -> None:
        """Write one offline page: the worst segments, field importance, crosses and curves."""
        _check_report(path)
        from factorloom.evaluation._report.clicks import click_page

        click_page(self._figures, self._scored, subject).write(path)


class ClickComparison(Result):
    """Click models on the same rows. Its table has a row for each model, or each segment and model.

    A `difference` is a model's loss less the first model's, and `low` and `high` bound it at 95%.
    """

    __module__ = PUBLIC_MODULE

    def _table_rows(self) -> list[Figures]:
        return self._figures.get("segments") or self._figures["models"]

    def report(self, path: PathLike, subject: str = "") -> None:
        """Write one offline page with the differences and their intervals."""
        _check_report(path)
        from factorloom.evaluation._report.click_comparison import click_comparison_page

        click_comparison_page(self._figures, subject).write(path)


class RankingEvaluation(Result):
    """A recommender on held-out rows. Its table has one row for each length of list."""

    __module__ = PUBLIC_MODULE

    def _table_rows(self) -> list[Figures]:
        return [{"k": k} | _list_metrics(self._figures, k) for k in CUTOFFS]


class ItemEvaluation(RankingEvaluation):
    """An item recommender on held-out events, beside simple baselines.

    Its table is for known users. `to_dict` also has their `next_order`, and `strangers`.
    """

    __module__ = PUBLIC_MODULE

    def __init__(self, figures: Figures, about: Figures) -> None:
        super().__init__(figures)
        self._about = about

    def report(self, path: PathLike, subject: str = "") -> None:
        """Write one offline page: each question, and the figures by history and by popularity."""
        _write_item_report(path, self._figures, self._about, subject)


class NextEvaluation(Result):
    """A recommender on a replay of later events.

    Its table has a row for `any` place or item, and one for those that are `new` to the user.
    """

    __module__ = PUBLIC_MODULE

    def _table_rows(self) -> list[Figures]:
        return [
            {"list": key} | _question_columns(self._figures[key], MRR) for key in ("any", "new")
        ]


class NextItemEvaluation(NextEvaluation):
    """An item recommender on a replay of later events, beside simple baselines."""

    __module__ = PUBLIC_MODULE

    def __init__(self, figures: Figures, about: Figures) -> None:
        super().__init__(figures)
        self._about = about

    def report(self, path: PathLike, subject: str = "") -> None:
        """Write one offline page, with the model beside the baselines."""
        _write_item_report(path, self._figures, self._about, subject)


class Comparison(Result):
    """Models side by side. Its table has the best first, with 95% intervals.

    Where there are several questions, the table has a row for each question and model, and its
    `list` column names the question. A `gain` of 0.05 is 5% in the main metric, which is Recall@10
    for places, NDCG@10 for items and MRR@10 on the next split.
    """

    __module__ = PUBLIC_MODULE

    def __init__(self, figures: Figures, visits: "Visits | None" = None) -> None:
        super().__init__(figures)
        self._visits = visits

    def _table_rows(self) -> list[Figures]:
        questions = compared_questions(self._figures)
        if questions == (NEW_PLACES,):
            return [
                {"model": label} | _place_columns(model) | _gain_columns(model)
                for label, model in self._figures["models"].items()
            ]
        rows = []
        for question in questions:
            rows += self._question_rows(question)
        return rows

    def _question_rows(self, question: Question) -> list[Figures]:
        rows = []
        for label, model in self._figures["models"].items():
            part = question.part_of(model)
            columns = _question_columns(part, question.main_metric) | _gain_columns(part)
            rows.append({"list": question.key, "model": label} | columns)
        return sorted(rows, key=lambda row: -row.get(question.main_metric, 0))

    def report(self, path: PathLike, subject: str = "") -> None:
        """Write one offline page, with the figures, their method, and a map of any check-ins."""
        if self._visits is not None:
            _write_place_report(path, self._figures, self._visits, subject)
            return
        _check_report(path)
        from factorloom.evaluation._report.items import comparison_page

        comparison_page(self._figures, subject).write(path)


class Study(Result):
    """One model as a setting varies. Its table has a row for each value, null if its fit failed."""

    __module__ = PUBLIC_MODULE

    def __init__(self, figures: Figures, visits: "Visits") -> None:
        super().__init__(figures)
        self._visits = visits

    def _table_rows(self) -> list[Figures]:
        rows = []
        for setting, curve in self._figures["study"]["curves"].items():
            for point in curve:
                metrics = {} if "failed" in point else _place_columns(point)
                rows.append({"setting": setting, "value": point["value"]} | metrics)
        return rows

    def report(self, path: PathLike, subject: str = "") -> None:
        """Write one offline page, with the figures, their method and a map of the check-ins."""
        _write_place_report(path, self._figures, self._visits, subject)


def _list_metrics(figures: Figures, k: int) -> Figures:
    return {metric: figures[f"{metric}@{k}"] for metric in LIST_METRICS}


def _place_columns(model: Figures) -> Figures:
    columns = {RECALL: model[RECALL]} | _interval_columns(model, RECALL)
    columns |= {f"{metric}@10": model[f"{metric}@10"] for metric in LIST_METRICS}
    return columns | {"fit_seconds": model["fit_seconds"]}


def _question_columns(part: Figures, main_metric: str) -> Figures:
    """A question's number of queries and its metrics, leaving out lists longer than ten."""
    metrics = [name for name in part.get("intervals", {}) if not name.endswith(("@15", "@20"))]
    columns = {name: part[name] for name in ("queries", *metrics)}
    return columns | _interval_columns(part, main_metric)


def _interval_columns(part: Figures, metric: str) -> Figures:
    low, high = part.get("intervals", {}).get(metric, (None, None))
    name = metric.partition("@")[0]
    return {f"{name}_low": low, f"{name}_high": high}


def _gain_columns(part: Figures) -> Figures:
    gain = part.get("gain", {})
    low, high = gain.get("relative_interval") or (None, None)
    return {"gain": gain.get("relative"), "gain_low": low, "gain_high": high}


def _check_report(path: PathLike) -> None:
    require_extra("report")
    check_output(path)


def _write_item_report(path: PathLike, figures: Figures, about: Figures, subject: str) -> None:
    _check_report(path)
    from factorloom.evaluation._report.items import evaluation_page

    evaluation_page(figures, about, subject).write(path)


def _write_place_report(path: PathLike, figures: Figures, visits: "Visits", subject: str) -> None:
    _check_report(path)
    from factorloom.evaluation._report.places.page import place_page

    place_page(figures, visits, subject).write(path)
