"""The test of the next place: of one model, and of several side by side."""

from collections import Counter, defaultdict

import numpy as np
import polars as pl
import pytest

import factorloom as fl
from factorloom import evaluation
from factorloom._simulate.city import simulate_city
from factorloom.errors import InputError

ROWS, _, PLACES = simulate_city(1600, 40, 150, routines=True, seed=4)
TRAIN, LATER = (
    ROWS[:1400],
    ROWS[1400:].with_columns(pl.col("user").replace(ROWS["user"][-1], "newcomer")),
)


def by_hand(model, later, timed):
    ranks, seen = defaultdict(list), set(TRAIN.select("user", "place").rows())
    for row in later.iter_rows(named=True):
        for name in ["any"] + ["new"] * ((row["user"], row["place"]) not in seen):
            listed = model.recommend(
                row["user"], at=row["time"] if timed else None, include_visited=name == "any"
            )
            ranks[name].append(
                dict(listed.select("place", "rank").rows()).get(row["place"], np.inf)
            )
        seen.add((row["user"], row["place"]))
        model.update([row])
    return {
        name: {"queries": len(found), "mrr@10": np.mean(1 / np.array(found))}
        | {f"acc@{k}": np.mean(np.array(found) <= k) for k in (1, 5, 10)}
        for name, found in ranks.items()
    }


@pytest.mark.parametrize(
    ("name", "timed", "zone"),
    [("markov", True, ""), ("popular", True, "Z"), ("popular", False, "")],
)
def test_a_replay_equals_one_by_hand_and_leaves_the_model_as_it_was(
    name, timed, zone, cli, tmp_path
):
    train, later = (
        part.with_columns(pl.col("time").dt.to_string(f"%FT%T{zone}")) for part in (TRAIN, LATER)
    )
    (model := fl.Recommender(name).fit(fl.read_checkins(train))).save(saved := tmp_path / "model")
    found = evaluation.evaluate(model, later.reverse(), next=True, untimed=not timed).to_dict()
    model.save(tmp_path / "after")
    assert (tmp_path / "after").read_bytes() == saved.read_bytes()
    for part, expected in by_hand(model, later, timed).items():
        assert {measure: found[part][measure] for measure in expected} == pytest.approx(expected)
    later.write_csv(data := tmp_path / "later.csv")
    printed = cli(
        "poi", "evaluate", saved, data, "--next", "--json", *["--untimed"] * (not timed)
    ).json
    assert printed["any"]["mrr@10"] == found["any"]["mrr@10"] > 0


def test_it_says_what_it_leaves_out(cli, tmp_path):
    fl.Recommender("frequent").fit(fl.read_checkins(TRAIN)).save(saved := tmp_path / "model")
    pl.concat([TRAIN[-50:], LATER]).write_csv(data := tmp_path / "later.csv")
    outcome = cli("poi", "evaluate", saved, data, "--next", "--sample", 120)
    assert "Left out 130 of 250 rows (52%): 50 no later than" in outcome.err
    assert "80 replayed but not drawn" in outcome.err
    assert "all visits" in outcome.out
    LATER.write_csv(data)
    strangers = LATER.join(TRAIN, on="user", how="anti").height
    returns = LATER.join(TRAIN, on=["user", "place"], how="semi").height
    said = f"{strangers} by users that the model has not seen; {returns} returns"
    assert said in cli("poi", "evaluate", saved, data).err
    assert "go with --next" in cli("poi", "evaluate", saved, data, "--untimed", status=2).err


def test_an_updated_model_is_tested_as_it_now_stands():
    model = fl.Recommender("popular").fit(fl.read_checkins(ROWS[:1000])).update(ROWS[1000:1400])
    returns = LATER.join(TRAIN, on=["user", "place"], how="semi").height
    assert evaluation.evaluate(model, LATER).to_dict()["skipped_revisits"] == returns
    with pytest.raises(InputError, match="part of the training data"):
        evaluation.evaluate(model, ROWS[1000:1400], next=True)


@pytest.mark.parametrize("split", ["future", "next"])
def test_listed_places_that_nobody_has_visited_change_no_comparison(split):
    def table(**extra):
        train = fl.read_checkins(TRAIN, **extra)
        return evaluation.compare(
            train, ["nearest", "markov"], split=split, test=LATER, trials=0
        ).table()

    assert LATER.join(TRAIN, on="place", how="anti").height
    assert (
        table(places=PLACES)
        .drop("fit_seconds", strict=False)
        .equals(table().drop("fit_seconds", strict=False))
    )


class Counting:
    """`frequent`, as a user might write it."""

    def fit(self, checkins):
        self.visits, self.latest = defaultdict(Counter), checkins["time"].max()
        self.update(checkins)

    def update(self, checkins):
        self.latest = max(self.latest, checkins["time"].max())
        for user, place in checkins.select("user", "place").rows():
            self.visits[user][place] = self.visits[user].pop(place, 0) + 1

    def recommend(self, user, k, hour, at, include_visited):
        assert at >= self.latest and hour == at.hour
        return sorted(self.visits[user], key=self.visits[user].get)[::-1]


def test_a_comparison_takes_the_users_own_model(tmp_path):
    mine, models = Counting(), {"frequent": "frequent", "loose": fl.Recommender("markov", prior=77)}
    result = evaluation.compare(
        ROWS, models | {"mine": mine}, split="next", against="frequent", min_place_checkins=0
    )
    figures = result.to_dict()["models"]
    assert vars(mine) == {}
    assert figures["mine"]["any"]["acc@1"] == figures["frequent"]["any"]["acc@1"] > 0
    assert figures["mine"]["new"]["acc@10"] == 0
    assert (figures["loose"]["settings"]["prior"], figures["loose"]["trials"] > 1) == (77, True)
    row = result.table().filter(list="any", model="loose").row(0, named=True)
    assert row["gain"] == pytest.approx(row["mrr@10"] / figures["frequent"]["any"]["mrr@10"] - 1)


def test_a_wrapped_model_scores_as_it_does_by_name():
    class Wrapped:
        def fit(self, checkins):
            self.model = fl.Recommender("popular", min_visitors=1).fit(
                fl.read_checkins(checkins.drop("category"))
            )

        def recommend(self, user, k, **query):
            return self.model.recommend(user, k=k, **query)

    figures = evaluation.compare(
        ROWS, ["popular", Wrapped()], trials=0, min_place_checkins=0
    ).to_dict()
    assert figures["models"]["Wrapped"]["recall@20"] == pytest.approx(
        figures["models"]["popular"]["recall@20"]
    )
    assert figures["best_baseline"] == "popular"


def test_the_command_compares_as_it_evaluates_and_draws_it(cli, tmp_path, browse):
    TRAIN.write_csv(train := tmp_path / "train.csv")
    LATER.write_csv(later := tmp_path / "later.csv")
    flags = "--split", "next", "--models", "markov,nearest", "--trials", 0, "--test", later
    compared = cli(
        "poi", "compare", train, *flags, "--report", tmp_path / "page.html", "--json"
    ).json
    alone = evaluation.evaluate(
        fl.Recommender("markov", min_visitors=1).fit(fl.read_checkins(TRAIN)), LATER, next=True
    )
    assert compared["models"]["markov"]["any"]["mrr@10"] == alone.to_dict()["any"]["mrr@10"]
    assert "markov has the best MRR@10" in cli("poi", "compare", train, *flags).out
    tab = browse(tmp_path / "page.html")
    assert {"Accuracy", "Gain over markov"} < tab.charts().keys()
    assert all(tab.charts().values())
    assert tab.errors == tab.requests == []


def test_the_solver_reaches_the_forms_of_tenmf(cli, tmp_path):
    ROWS.write_csv(data := tmp_path / "checkins.csv")
    flags = "--models", "tenmf-basic,popular", "--solver", "gradient", "--trials", 0, "--json"
    assert (
        cli("poi", "compare", data, *flags).json["models"]["tenmf-basic"]["settings"]["solver"]
        == "gradient"
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"split": "next", "cuts": 2}, "not for `split='next'`"),
        ({"split": "next", "sample": -1}, "`sample` takes"),
        ({"split": "next", "checkins": ROWS.with_columns(hour=9).drop("time")}, "needs dates"),
        ({"split": "last"}, "future, random or next"),
        ({"untimed": True}, "go with"),
        ({"solver": "gradient"}, "forms of TenMF"),
        ({"models": "tenmf", "solver": "newton"}, "als, gradient, admm"),
        ({"models": [Counting]}, "objects with fit and recommend"),
        ({"models": ["markov", fl.Recommender("markov", prior=1)]}, "pass a dict"),
    ],
)
def test_a_wrong_argument_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        evaluation.compare(**{"checkins": ROWS, "models": "popular"} | arguments)
