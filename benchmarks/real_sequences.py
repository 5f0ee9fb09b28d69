"""Three published benchmarks and a real shop, each with the questions that its protocol asks."""

import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

import polars as pl

from benchmarks.folders import REAL_DATA
from benchmarks.peers.list_task import ListTask, Question

CREDIT = (
    "Data: Amazon Beauty, McAuley et al. 2015, as prepared by Zhou et al. 2020; Yoochoose 1/64, "
    "RecSys Challenge 2015, as prepared by Wu et al. 2019; Gowalla, Cho et al. 2011, as split by "
    "Wang et al. 2019; Online Retail, Chen, Sain and Guo 2012."
)
ABSENT = f"There are no such sets in {REAL_DATA}. Set FACTORLOOM_DATA to their folder."
_MAX_VALIDATION_QUERIES = 5000


class Published(NamedTuple):
    data: str
    model: str
    figures: dict[str, float]
    source: str  # a GitHub repository, and a path in it


SASREC = Published(
    "beauty",
    "SASRec with sampled softmax",
    {"HR": 0.0921, "NDCG": 0.0531},
    "blondered/transformer_benchmark, README.md",
)
PUBLISHED = (
    SASREC,
    Published(
        "beauty",
        "BSARec",
        {"HR": 0.1008, "NDCG": 0.0611},
        "yehjin-shin/BSARec, src/output/BSARec_Beauty_best.log",
    ),
    Published(
        "yoochoose",
        "SR-PredictAO, the best of two runs for each metric",
        {"HR": 0.7262, "MRR": 0.3247},
        "RickySkywalker/SR-PredictAO-official, Experiment Results/SGNNHN-yoo-*.log",
    ),
    Published(
        "gowalla",
        "LightGCN",
        {"Recall": 0.1820, "NDCG": 0.1547},
        "reczoo/BARS, docs/Matching/leaderboard/gowalla_m1.csv",
    ),
    Published(
        "gowalla", "ChebyCF", {"Recall": 0.1941, "NDCG": 0.1616}, "chanwoo0806/ChebyCF, README.md"
    ),
)

Reader = Callable[[str], pl.DataFrame]  # From the name of a part, such as train, to its table.


def leave_one_out(read: Reader, part: str) -> ListTask:
    """Predict each user's next item. For test, their history also has their validation item."""
    train = read("train")
    histories = _items_by_user(train if part == "valid" else pl.concat([train, read("valid")]))
    held_out = read(part)
    question = Question(
        "next item",
        k=10,
        metrics=["HR", "NDCG"],
        include_seen=False,
        users=None,
        histories=[histories[user] for user in held_out["user"]],
        answers=[[item] for item in held_out["item"]],
    )
    return _task(train, [question])


def next_click(read: Reader, part: str) -> ListTask:
    """Predict the item after each prefix of a new session. Valid has the last tenth of sessions."""
    train = read("train")
    if part == "test":
        test = read("test")
        prefixes = test["history"].str.split("|").to_list()
        next_items = test["item"].to_list()
    else:
        sessions = train["user"].unique(maintain_order=True)
        is_held_out = pl.col("user").is_in(sessions.tail(len(sessions) // 10).implode())
        prefixes = []
        next_items = []
        for session in _items_by_user(train.filter(is_held_out)).values():
            prefixes += [session[:length] for length in range(1, len(session))]
            next_items += session[1:]
        train = train.filter(~is_held_out)
    question = Question(
        "next click",
        k=20,
        metrics=["HR", "MRR"],
        include_seen=True,
        users=None,
        histories=prefixes,
        answers=[[item] for item in next_items],
    )
    return _task(train, [question])


def top_k(read: Reader, part: str) -> ListTask:
    """Predict each user's unseen items. Valid has a random fifth of each user's training items."""
    train = read("train")
    if part == "test":
        held_out = read("test")
    else:
        is_held_out = (pl.int_range(pl.len()).shuffle(seed=1) < pl.len() // 5).over("user")
        held_out = train.filter(is_held_out)
        train = train.filter(~is_held_out)
    question = _ask_users("unseen items", train, held_out, include_seen=False)
    return _task(train, [replace(question, k=20, metrics=["Recall", "NDCG"])])


def next_month(read: Reader, part: str) -> ListTask:
    """Predict a shop's next 30 days. A product that was never sold before counts as a miss.

    - discover: the products that known customers buy for the first time
    - next order: known customers' first order, repeats included
    - strangers: everything that new customers buy
    """
    train = read("train").with_columns(pl.col("time").str.to_datetime())
    time = pl.col("time")
    if part == "test":
        later = read("test")
    else:
        is_later = time > time.max() - timedelta(days=30)
        later = train.filter(is_later)
        train = train.filter(~is_later)
    is_known = pl.col("user").is_in(train["user"].unique().implode())
    of_known = later.filter(is_known)
    first_purchases = of_known.join(train, on=["user", "item"], how="anti", maintain_order="left")
    next_orders = of_known.filter(pl.col("order") == pl.col("order").first().over("user"))
    questions = [
        _ask_users("discover", train, first_purchases, include_seen=False),
        _ask_users("next order", train, next_orders, include_seen=True),
        _ask_users("strangers", train, later.filter(~is_known), include_seen=True),
    ]
    ages = train.select((time.max() - time).dt.total_seconds() / 86_400).to_series()
    return _task(train, [question for question in questions if question.answers], ages.to_list())


@dataclass(frozen=True)
class SequenceSet:
    name: str
    folder: str  # in the folder of real data
    protocol: Callable[[Reader, str], ListTask]

    def path(self, part: str) -> Path:
        return REAL_DATA / self.folder / f"{part}.csv.gz"

    def read(self, part: str) -> pl.DataFrame:
        return pl.read_csv(self.path(part), infer_schema=False)

    def test_task(self) -> ListTask:
        return self.protocol(self.read, "test")

    def validation_task(self) -> ListTask:
        """Return a task for choosing settings. It has only a sample of the queries."""
        task = self.protocol(self.read, "valid")
        return replace(task, questions=[_sample(question) for question in task.questions])


SHOP = SequenceSet("shop", "shops/online_retail", next_month)
SEQUENCE_SETS = (
    SequenceSet("beauty", "published/beauty", leave_one_out),
    SequenceSet("yoochoose", "published/yoochoose", next_click),
    SequenceSet("gowalla", "published/gowalla", top_k),
    SHOP,
)


def _items_by_user(events: pl.DataFrame) -> dict[str, list[str]]:
    return dict(events.group_by("user", maintain_order=True).agg("item").iter_rows())


def _ask_users(
    name: str, train: pl.DataFrame, held_out: pl.DataFrame, *, include_seen: bool
) -> Question:
    """Return the question, scored by NDCG@10, of which items each user has in `held_out`."""
    histories = _items_by_user(train)
    answers = _items_by_user(held_out)
    return Question(
        name,
        k=10,
        metrics=["NDCG"],
        include_seen=include_seen,
        users=list(answers),
        histories=[histories.get(user, []) for user in answers],
        answers=list(answers.values()),
    )


def _task(
    train: pl.DataFrame, questions: list[Question], ages: list[float] | None = None
) -> ListTask:
    return ListTask(train["user"].to_list(), train["item"].to_list(), ages, questions)


def _sample(question: Question) -> Question:
    n_queries = len(question.answers)
    chosen = random.Random(0).sample(range(n_queries), min(n_queries, _MAX_VALIDATION_QUERIES))
    return replace(
        question,
        users=None if question.users is None else [question.users[query] for query in chosen],
        histories=[question.histories[query] for query in chosen],
        answers=[question.answers[query] for query in chosen],
    )
