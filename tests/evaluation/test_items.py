"""Item models: one beside its baselines, and several side by side."""

import copy
import datetime
from collections import Counter, defaultdict

import numpy as np
import polars as pl
import pytest

import factorloom as fl
from factorloom import evaluation
from factorloom.errors import InputError

QUICK = {"n_factors": 8, "epochs": 3, "tune": False, "threads": 1}


def simulate_orders():
    """A shop in which each baseline has something to find.

    An order holds the customer's favourite, an item of the month, and a pair that goes together.
    Customers keep arriving, so the latest orders include strangers.
    """
    random = np.random.default_rng(0)
    rows = []
    for order in range(1200):
        time = datetime.datetime(2024, 1, 1) + datetime.timedelta(hours=4 * order)
        user = random.integers(60 + order // 5)
        pair = 5 * (user % 8) + random.integers(5)
        seasonal = f"month{(order + 60) // 300}-{random.integers(4)}"
        items = [f"favourite{user % 50}", seasonal, f"left{pair}", f"right{pair}"]
        rows += [(f"u{user}", item, time) for item in items]
    return pl.DataFrame(rows, ["user", "item", "time"], orient="row")


ORDERS = simulate_orders()
TRAIN, LATER = ORDERS[:3840], ORDERS[3840:]


@pytest.fixture(scope="module")
def model():
    return fl.ItemRecommender(**QUICK).fit(TRAIN)


@pytest.fixture(scope="module")
def compared():
    models = [fl.ItemRecommender(**QUICK), "popular", "trending", "frequent", "covisit", "ease"]
    return evaluation.compare(ORDERS, models, threads=1)


def right_answers():
    """Each user's right answers to each question, worked out row by row."""
    bought = set(TRAIN.select("user", "item").rows())
    known = set(TRAIN["user"])
    first_order = {}
    answers = defaultdict(lambda: defaultdict(set))
    for user, item, time in LATER.rows():
        if user not in known:
            answers["strangers"][user].add(item)
            continue
        answers["all"][user].add(item)
        if (user, item) not in bought:
            answers["discover"][user].add(item)
        if first_order.setdefault(user, time) == time:
            answers["next_order"][user].add(item)
    return answers


def baskets(events):
    return events.group_by("time", "user", maintain_order=True).agg("item").rows()


def without_seconds(model):
    return {name: value for name, value in model.items() if not name.endswith("seconds")}


def test_each_question_is_scored_as_by_hand(model):
    figures = evaluation.evaluate(model, LATER).to_dict()
    parts = {
        "discover": figures,
        "all": evaluation.evaluate(model, LATER, include_seen=True).to_dict(),
        "next_order": figures["next_order"],
        "strangers": figures["strangers"],
    }
    for question, answers in right_answers().items():
        gains = []
        for user, items in answers.items():
            listed = model.recommend(user, include_seen=question != "discover")["item"]
            gains.append(evaluation.ndcg(listed, items))
        assert parts[question]["queries"] == len(answers)
        assert parts[question]["ndcg@10"] == pytest.approx(np.mean(gains))


def test_popular_lists_what_most_users_have_liked():
    train = {"user": list("aabbccd"), "item": list("xyxyxzw")}
    model = fl.ItemRecommender(**QUICK).fit(train)
    figures = evaluation.evaluate(model, {"user": ["c", "e"], "item": ["y", "y"]}).to_dict()
    assert figures["popular"]["ndcg@10"] == 1
    assert figures["strangers"]["popular"]["ndcg@10"] == pytest.approx(1 / np.log2(3))
    assert figures["next_order"] == {"queries": 0}


def test_a_comparison_cuts_all_users_at_one_time_and_agrees_with_evaluate(compared, model):
    figures = compared.to_dict()
    assert figures["cuts"][0]["training_events"] == len(TRAIN)
    alone = evaluation.evaluate(model, LATER).to_dict()
    for question in ("discover", "next_order", "strangers"):
        part = alone.get(question, alone)
        models = {label: model[question] for label, model in figures["models"].items()}
        assert models["auto"]["ndcg@10"] == pytest.approx(part["ndcg@10"])
        for baseline in ("trending", "frequent"):
            assert models[baseline]["ndcg@10"] == pytest.approx(part[baseline]["ndcg@10"])


def test_each_baseline_finds_what_was_planted_for_it(compared):
    ndcg = {row[:2]: row[2] for row in compared.table().select("list", "model", "ndcg@10").rows()}
    assert ndcg["strangers", "trending"] > 1.3 * ndcg["strangers", "popular"]
    assert ndcg["next_order", "frequent"] > 1.5 * ndcg["next_order", "trending"]
    for baseline in ("covisit", "ease"):
        assert ndcg["discover", baseline] > 1.2 * ndcg["discover", "popular"]


def test_gains_are_over_the_best_baseline_of_each_question(compared):
    for rows in compared.table().partition_by("list"):
        best = rows.filter(pl.col("model") != "auto").row(0, named=True)
        own = rows.filter(model="auto").row(0, named=True)
        assert own["gain"] == pytest.approx(own["ndcg@10"] / best["ndcg@10"] - 1)
        assert own["gain_low"] <= own["gain"] <= own["gain_high"]


def test_no_test_row_reaches_a_setting_and_the_order_of_rows_means_nothing():
    def compare(train, test):
        figures = evaluation.compare(train, ["frequent", "covisit", "ease"], test=test).to_dict()
        return {label: without_seconds(model) for label, model in figures["models"].items()}

    usual = compare(TRAIN, LATER)
    assert compare(TRAIN.sample(fraction=1, shuffle=True, seed=0), LATER.reverse()) == usual
    for label, model in compare(TRAIN, LATER.with_columns(pl.col("item").reverse())).items():
        assert model["trials"] > 1
        assert model["settings_by_question"] == usual[label]["settings_by_question"]
        assert model["discover"] != usual[label]["discover"]


def test_a_replay_without_a_calendar_equals_one_by_hand():
    numbered = ORDERS.with_columns(pl.col("time").rank("dense"))
    train, later = numbered[:3840], numbered[3840:4200]
    model = fl.ItemRecommender(**QUICK).fit(train)
    figures = evaluation.evaluate(model, later, next=True).to_dict()

    catalogue = set(train["item"])
    seen = set(train.select("user", "item").rows())
    recent = defaultdict(list)
    reciprocal_ranks = defaultdict(list)
    for _, user, items in baskets(later):
        new_items = [item for item in items if (user, item) not in seen]
        for name, answers in (("any", items), ("new", new_items)):
            if answers:
                listed = model.recommend(user, recent=recent[user], include_seen=name == "any")
                ranks = listed.filter(pl.col("item").is_in(answers))["rank"]
                reciprocal_ranks[name].append(1 / ranks[0] if len(ranks) else 0)
        seen |= {(user, item) for item in items}
        recent[user] += sorted(catalogue.intersection(items))
    for name, expected in reciprocal_ranks.items():
        assert figures[name]["queries"] == len(expected)
        assert figures[name]["mrr@10"] == pytest.approx(np.mean(expected))


def test_a_replay_with_a_calendar_updates_a_copy(model):
    before = copy.deepcopy(model).describe()
    figures = evaluation.evaluate(model, pl.concat([TRAIN[-8:], LATER]), next=True).to_dict()
    assert model.describe() == before
    assert figures["skipped_earlier"] == 8
    assert figures["any"]["queries"] == len(baskets(LATER))
    with pytest.raises(InputError, match="part of the training data"):
        evaluation.evaluate(model, TRAIN, next=True)


class Counting:
    """A model as a user might write it. It notes how many events it knows at each query."""

    asked = None  # A test puts a list here.

    def fit(self, events):
        self.counts = defaultdict(Counter)
        self.update(events)

    def update(self, events):
        for user, item in events.select("user", "item").rows():
            self.counts[user][item] += 1

    def recommend(self, user, k, history, include_seen):
        counts = self.counts[user] + Counter(history)
        if include_seen:
            Counting.asked.append((user, counts.total(), len(history)))
        return [item for item, _ in counts.most_common(k)] if include_seen else []


def test_a_replayed_query_knows_all_its_users_earlier_baskets_and_no_more(monkeypatch):
    monkeypatch.setattr(Counting, "asked", [])
    mine = Counting()
    figures = evaluation.compare(ORDERS, [mine], split="next").to_dict()["models"]["Counting"]
    assert vars(mine) == {}
    assert figures["any"]["acc@10"] > 0.5
    assert figures["new"]["acc@10"] == 0

    n_events = Counter(TRAIN["user"])
    expected = []
    for _, user, items in baskets(LATER):
        expected.append((user, n_events[user]))
        n_events[user] += len(items)
    assert sorted(query[:2] for query in Counting.asked) == sorted(expected)
    # Most of the earlier baskets came by `update`, and a few with the query.
    n_with_history = sum(query[2] > 0 for query in Counting.asked)
    assert 0 < n_with_history < len(expected) / 10


@pytest.mark.parametrize(
    ("events", "split", "held_out"),
    [
        (ORDERS.with_columns(pl.col("time").rank("dense").over("user")), "future", "each user's"),
        (ORDERS.drop("time"), "random", "a random 20%"),
    ],
)
def test_the_default_split_follows_the_times(events, split, held_out):
    figures = evaluation.compare(events, ["popular", "trending", "covisit"], trials=0).to_dict()
    assert figures["split"] == split
    assert held_out in figures["held_out"]
    assert list(figures["skipped"]) == ["trending"]
    assert figures["best_baseline"] == "covisit"
    assert figures["models"]["popular"]["strangers"] == {"queries": 0}


def test_rolling_cuts_train_on_ever_earlier_events():
    figures = evaluation.compare(ORDERS, "popular", cuts=2, trials=0).to_dict()
    assert [cut["training_events"] for cut in figures["cuts"]] == [3072, 3840]
    n_queries = sum(cut["discover_queries"] for cut in figures["cuts"])
    assert figures["models"]["popular"]["discover"]["queries"] == n_queries


def test_a_later_return_does_not_change_the_training_events():
    bought = ORDERS.with_columns(quantity=1)
    train, later = bought[:3840], bought[3840:]
    returns = train.filter(pl.col("item").str.starts_with("favourite")).join(
        later, on=["user", "item"], how="anti"
    )
    returns = returns.with_columns(time=later["time"].max(), quantity=-1)

    def strangers(test):
        figures = evaluation.compare(train, "popular", test=test, trials=0).to_dict()
        return figures["models"]["popular"]["strangers"]

    assert strangers(pl.concat([later, returns])) == strangers(later)


def test_a_viewed_item_is_still_new_and_a_bought_one_is_not():
    train = TRAIN.with_columns(event=pl.lit("purchase"))
    user, bought, time = TRAIN.row(0)
    view = {"user": user, "item": "left39", "time": time, "event": "view"}
    assert train.filter(user=user, item="left39").is_empty()
    model = fl.ItemRecommender(**QUICK).fit(pl.concat([train, pl.DataFrame([view])]))
    later = {"user": [user, user], "item": ["left39", bought], "event": ["buy", "buy"]}
    figures = evaluation.evaluate(model, later).to_dict()
    assert (figures["skipped_seen_items"], figures["queries"]) == (1, 1)
    assert figures["frequent"]["ndcg@10"] == 1


def test_models_with_and_without_a_context_can_be_compared():
    events = ORDERS.with_columns(device=pl.col("time").dt.hour() % 8, note=pl.lit("x"))
    models = {
        "plain": fl.ItemRecommender(**QUICK),
        "context": fl.ItemRecommender(context="device", ignore="note", **QUICK),
    }
    for split in ("future", "next"):
        figures = evaluation.compare(events, models, split=split, against="plain").to_dict()
        assert figures["skipped"] == {}
        assert all(not model["warnings"] for model in figures["models"].values())


def test_a_model_that_fails_is_skipped_and_loses_no_other_result():
    broken = fl.ItemRecommender(split="future", **QUICK)
    figures = evaluation.compare(ORDERS.drop("time"), [broken, "popular"], trials=0).to_dict()
    assert list(figures["models"]) == ["popular"]
    assert "needs times" in figures["skipped"]["auto"]


def test_the_command_takes_the_settings_of_a_fit_and_draws_a_report(cli, tmp_path, browse):
    events = tmp_path / "orders.csv"
    ORDERS.rename({"user": "who"}).write_csv(events)
    flags = ["--column", "user=who", "--factors", 4, "--epochs", 2, "--trials", 0]
    page = tmp_path / "page.html"
    figures = cli("items", "compare", events, *flags, "--report", page, "--json").json
    assert set(figures["models"]) == {"auto", "popular", "trending", "frequent", "covisit", "ease"}
    assert figures["models"]["auto"]["settings"]["n_factors"] == 4

    tab = browse(page, width=360)
    assert all(tab.charts().values())
    headings = tab.page.locator("h2").all_text_contents()
    assert headings == ["New items", "Next order", "Strangers", "Method"]
    assert "For next order, auto has NDCG@10" in tab.page.locator(".lead").inner_text()
    assert not tab.overflows()
    assert tab.errors == tab.requests == []

    shown = cli("items", "compare", events, *flags, "--split", "next", "--models", "frequent").out
    assert "auto has MRR@10" in shown
    assert "gain over frequent" in shown


@pytest.mark.parametrize("flag", ["--next", "--include-seen"])
def test_the_command_shows_a_saved_model_beside_the_baselines(cli, model, tmp_path, flag):
    model.save(tmp_path / "model")
    LATER.write_csv(tmp_path / "later.csv")
    page = tmp_path / "page.html"
    files = [tmp_path / "model", tmp_path / "later.csv"]
    shown = cli("items", "evaluate", *files, flag, "--report", page).out
    for text in (shown, page.read_text(encoding="utf-8")):
        assert all(name in text for name in ("popular", "trending", "frequent", "the model has"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"models": "best", "job": "items"}, "no item model 'best'"),
        ({"checkins": ORDERS.drop("time"), "split": "next"}, "needs times"),
        ({"checkins": ORDERS[:4]}, "nothing to test on"),
        ({"split": "random", "cuts": 2}, "rolling cuts"),
        ({"solver": "als", "job": "items"}, "are for places"),
        ({"item": "items.csv"}, "no argument called item"),
        ({"job": "click"}, "items or poi"),
    ],
)
def test_a_wrong_argument_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        evaluation.compare(**{"checkins": ORDERS, "models": "popular"} | arguments)
