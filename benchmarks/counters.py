"""Recommending by counting, which is what a shop would do without a model."""

from collections import Counter
from itertools import chain, islice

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
    """List each user's most frequent items, latest first in a tie. Best sellers fill the rest."""
    popular = _ranking_by_sales(task, days=7)[: question.k]
    lists = []
    for history in question.histories:
        frequent = [item for item, _ in Counter(reversed(history)).most_common(question.k)]
        lists.append(list(dict.fromkeys(chain(frequent, popular)))[: question.k])
    return lists


def _ranking_by_sales(task: ListTask, days: int) -> list[str]:
    assert task.ages is not None
    sales = Counter(item for item, age in zip(task.items, task.ages, strict=True) if age <= days)
    return [item for item, _ in sales.most_common()]
