"""A log of events, the questions to ask of a model fitted on it, and their metrics.

Every contender in the sequences suite is scored by this code, which uses none of the library's.
"""

import json
from dataclasses import dataclass
from math import log2
from pathlib import Path
from statistics import fmean


def _hit_rate(hit_ranks: list[int], n_answers: int, k: int) -> float:
    return 1.0 if hit_ranks else 0.0


def _reciprocal_rank(hit_ranks: list[int], n_answers: int, k: int) -> float:
    return 1 / hit_ranks[0] if hit_ranks else 0.0


def _recall(hit_ranks: list[int], n_answers: int, k: int) -> float:
    return len(hit_ranks) / n_answers


def _ndcg(hit_ranks: list[int], n_answers: int, k: int) -> float:
    gain = sum(1 / log2(rank + 1) for rank in hit_ranks)
    ideal_gain = sum(1 / log2(rank + 1) for rank in range(1, min(k, n_answers) + 1))
    return gain / ideal_gain


_METRICS = {"HR": _hit_rate, "MRR": _reciprocal_rank, "Recall": _recall, "NDCG": _ndcg}


@dataclass(frozen=True)
class Question:
    """Queries of one kind, each of which asks for a list of k items."""

    name: str
    k: int
    metrics: list[str]  # Settings are chosen by the last.
    include_seen: bool  # whether a list may have items from the query's history
    users: list[str] | None  # None if a model is given the histories instead
    histories: list[list[str]]  # oldest first
    answers: list[list[str]]

    def measure(self, lists: list[list[str]]) -> dict[str, float]:
        """Return the mean of each metric, given a list for every query."""
        scores: dict[str, list[float]] = {metric: [] for metric in self.metrics}
        for listed, answers in zip(lists, self.answers, strict=True):
            if len(set(listed)) < len(listed):
                raise ValueError(f"a list has an item twice: {listed}")
            right = set(answers)
            hit_ranks = [rank for rank, item in enumerate(listed[: self.k], 1) if item in right]
            for metric in self.metrics:
                scores[metric].append(_METRICS[metric](hit_ranks, len(right), self.k))
        return {metric: fmean(values) for metric, values in scores.items()}

    def main_figure(self, lists: list[list[str]]) -> float:
        return self.measure(lists)[self.metrics[-1]]


@dataclass(frozen=True, eq=False)
class ListTask:
    """The training events, in the order in which they happened, and the questions."""

    users: list[str]
    items: list[str]
    ages: list[float] | None  # the days from each event to the last, if there is a calendar
    questions: list[Question]

    def save(self, folder: Path, part: str) -> None:
        Path(folder, f"{part}.json").write_text(json.dumps(self, default=vars))

    @classmethod
    def load(cls, folder: str, part: str) -> "ListTask":
        """`part` is test, or valid, which never uses the test file."""
        saved = json.loads(Path(folder, f"{part}.json").read_text())
        saved["questions"] = [Question(**question) for question in saved["questions"]]
        return cls(**saved)
