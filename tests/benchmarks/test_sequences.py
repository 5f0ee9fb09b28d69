"""The protocols, metrics and counters of the sequences suite, on logs small enough to check."""

from math import log2

import polars as pl
import pytest

import factorloom as fl
from benchmarks import counters, real_sequences
from benchmarks.peers.list_task import ListTask, Question
from benchmarks.suites.sequences import our_lists


def table(text):
    return pl.read_csv(text.replace(" ", "\n").encode(), infer_schema=False)


def question(histories, answers, k=2, include_seen=False):
    metrics = ["HR", "MRR", "Recall", "NDCG"]
    return Question("q", k, metrics, include_seen, None, histories, answers)


@pytest.fixture
def shop():
    train = "ann,tea,2024-01-01,1 ann,tea,2024-03-01,2 ann,jam,2024-03-20,3 bob,jam,2024-03-21,4"
    test = "ann,tea,2024-04-01,5 ann,egg,2024-04-02,6 cy,jam,2024-04-03,7"
    parts = {"train": train, "test": test}
    return real_sequences.next_month(
        lambda part: table("user,item,time,order " + parts[part]), "test"
    )


def test_metrics_count_only_the_first_k_and_a_missing_list_scores_nothing():
    asked = question([[], []], [["a", "b", "c", "c"], ["a"]])
    figures = asked.measure([["x", "a", "b"], []])
    ndcg = (1 / log2(3)) / (1 + 1 / log2(3))
    assert figures == pytest.approx({"HR": 1 / 2, "MRR": 1 / 4, "Recall": 1 / 6, "NDCG": ndcg / 2})
    with pytest.raises(ValueError, match="twice"):
        asked.measure([["a", "a"], []])


def test_leave_one_out_shows_the_validation_item_but_does_not_train_on_it():
    parts = {"train": "user,item u,a u,b", "valid": "user,item u,c", "test": "user,item u,d"}
    task = real_sequences.leave_one_out(lambda part: table(parts[part]), "test")
    assert task.items == ["a", "b"]
    assert task.questions[0].histories == [["a", "b", "c"]]
    assert task.questions[0].answers == [["d"]]


@pytest.mark.parametrize("protocol", [real_sequences.next_click, real_sequences.top_k])
def test_validation_answers_are_cut_from_the_training_file(protocol):
    train = pl.DataFrame({"user": [n // 5 for n in range(50)], "item": range(50)}).cast(pl.String)
    task = protocol({"train": train}.__getitem__, "valid")
    (asked,) = task.questions
    assert asked.answers
    for answers in asked.answers:
        assert set(answers) <= set(train["item"]) - set(task.items)


def test_the_shop_asks_three_questions(shop, tmp_path):
    shop.save(tmp_path, "test")
    questions = ListTask.load(tmp_path, "test").questions
    assert {asked.name: (asked.users, asked.answers) for asked in questions} == {
        "discover": (["ann"], [["egg"]]),
        "next order": (["ann"], [["tea"]]),
        "strangers": (["cy"], [["jam"]]),
    }


def test_counters(shop):
    discover, next_order, strangers = shop.questions
    assert counters.best_sellers(shop, strangers, days=7) == [["jam"]]
    assert counters.best_sellers(shop, discover, days=30) == [[]]
    assert counters.most_bought(shop, next_order) == [["tea", "jam"]]


def test_best_sellers_break_ties_among_the_most_bought():
    asked = question([["jam", "tea"]], [["jam"]], k=1)
    task = ListTask(["ann", "ann", "bo"], ["jam", "tea", "jam"], [3.0, 2.0, 1.0], [asked])
    assert counters.most_bought(task, asked) == [["jam"]]
    task = ListTask(["ann", "ann", "bo"], ["jam", "tea", "tea"], [3.0, 2.0, 1.0], [asked])
    assert counters.most_bought(task, asked) == [["tea"]]


def test_our_lists_are_in_the_order_of_the_histories():
    events = table("user,item 1,a 1,b 2,a 2,b 3,x 3,y 4,x 4,y")
    model = fl.ItemRecommender(model="ease").fit(events)
    assert our_lists(model, question([["x"], ["a"]], [["y"], ["b"]], k=1)) == [["y"], ["b"]]
