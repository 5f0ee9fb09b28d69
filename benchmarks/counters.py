"""Recommending by counting, which is what a shop would do without a model."""

from collections import Counter
from itertools import chain, islice
from math import inf

from benchmarks.peers.list_task import ListTask, Question


def best_sellers(task: ListTask, question: Question, days: int) -> list[list[str]]:
    """List the items with the most events in the last days."""
    ranking = _ranking_by_sales(task, days)
    lists = []
    for history in question.histories:
        hidden = set() if question.include_seen else set(history)
        eligible = (item for item in ranking if item not in hidden)
        lists.append(list(islice(eligible, question.k)))
    return lists


def most_bought(task: ListTask, question: Question) -> list[list[str]]:
    """List each user's most frequent items. Best sellers break ties, and fill the rest."""
    popular = _ranking_by_sales(task, days=14)
    rank_of = {item: rank for rank, item in enumerate(popular)}
    lists = []
    for history in question.histories:
        counts = Counter(history)
        frequent = sorted(counts, key=lambda item: (-counts[item], rank_of.get(item, inf)))
        listed = dict.fromkeys(chain(frequent, popular[: question.k]))
        lists.append(list(islice(listed, question.k)))
    return lists


def _ranking_by_sales(task: ListTask, days: int) -> list[str]:
    assert task.ages is not None
    sales = Counter(item for item, age in zip(task.items, task.ages, strict=True) if age <= days)
    return [item for item, _ in sales.most_common()]
