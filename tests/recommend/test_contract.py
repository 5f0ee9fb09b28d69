"""What every kind of recommender must do, in Python, as a command and over HTTP.

A new kind joins by adding an entry to KINDS. All the data is simulated.
"""

import copy
import datetime
import inspect
import pickle
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.base import clone

import factorloom as fl
from factorloom.errors import FactorloomWarning, InputError
from tests.server.conftest import _running

N_USERS = 60
N_ITEMS = 45


@dataclass(frozen=True)
class Kind:
    command: str
    noun: str  # The name of the id column.
    events: str  # What `describe` calls the events.
    fit: Callable


def fit_items(events):
    return fl.ItemRecommender(n_factors=8, epochs=5, tune=False, threads=1).fit(events)


def fit_places(events):
    return fl.Recommender(n_factors=8, threads=1).fit(fl.read_checkins(events))


def fit_places_by_hour(events):
    return fl.TenMF(n_factors=8, choose=False, threads=1).fit(fl.read_checkins(events))


KINDS = {
    "items": Kind("items", "item", "events", fit_items),
    "ranker": Kind("poi", "place", "checkins", fit_places),
    "tenmf": Kind("poi", "place", "checkins", fit_places_by_hour),
}


def events_of(kind, pairs, first_day=100):
    """Return an event for each pair of a user and an item, one hour apart."""
    start = datetime.datetime(2024, 1, 1) + datetime.timedelta(days=first_day)
    rows = [(*pair, start + datetime.timedelta(hours=row)) for row, pair in enumerate(pairs)]
    return pl.DataFrame(rows, ["user", kind.noun, "time"], orient="row")


def training_events(kind):
    """User u has 12 events with the items whose numbers are the same as u's, modulo 3."""
    random = np.random.default_rng(0)
    pairs = [
        (f"u{user}", f"x{3 * random.integers(N_ITEMS // 3) + user % 3}")
        for _ in range(12)
        for user in range(N_USERS)
    ]
    return events_of(kind, pairs, first_day=0)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A folder with a saved model of each kind."""
    folder = tmp_path_factory.mktemp("recommenders")
    for name, kind in KINDS.items():
        kind.fit(training_events(kind)).save(folder / f"{name}.safetensors")
    return folder


@pytest.fixture(params=KINDS)
def name(request):
    return request.param


@pytest.fixture
def kind(name):
    return KINDS[name]


@pytest.fixture
def model(folder, name):
    return fl.load(folder / f"{name}.safetensors")


@pytest.fixture
def ids(kind):
    """A function that returns the ids in a result."""
    return lambda table: table[kind.noun].to_list()


@pytest.fixture
def seen(kind):
    """The items of the user u7."""
    return set(training_events(kind).filter(user="u7")[kind.noun])


EVERYTHING = {f"x{number}" for number in range(N_ITEMS)}


# Lists.


def test_a_list_is_ranked_and_holds_every_item_that_is_new_to_the_user(model, ids, seen):
    table = model.recommend("u7", k=999)
    assert sorted(ids(table)) == sorted(EVERYTHING - seen)
    assert table["rank"].to_list() == list(range(1, len(table) + 1))
    assert table["score"].is_sorted(descending=True)
    assert set(table["user"]) == {"u7"}
    assert not table["fallback"].any()


def test_seen_items_can_be_included_or_listed_alone(model, ids, seen):
    everything = ids(model.recommend("u7", k=999, include_seen=True))
    assert set(everything) == EVERYTHING
    again = [item for item in everything if item in seen]
    assert ids(model.recommend("u7", k=999, only_seen=True)) == again
    assert ids(model.recommend("u7", k=2, only_seen=True, exclude=again[0])) == again[1:3]


def test_a_querys_own_events_count_as_seen(model, ids, seen):
    assert set(ids(model.recommend("u7", k=999, only_seen=True, recent=["x0"]))) == seen | {"x0"}
    assert set(ids(model.recommend(history=["x0", "x3"], only_seen=True))) == {"x0", "x3"}
    assert model.recommend("nobody", only_seen=True, explain=True).is_empty()


def test_allow_and_exclude_filter_the_whole_list(model, kind, ids, tmp_path):
    allow = [f"x{number}" for number in range(0, N_ITEMS, 2)]
    best, *rest = [item for item in ids(model.recommend("u7", k=999)) if item in allow]
    table = pl.DataFrame({kind.noun: allow})
    table.write_csv(tmp_path / "allow.csv")
    for given in (allow, set(allow), table[kind.noun], table, tmp_path / "allow.csv"):
        assert ids(model.recommend("u7", k=5, allow=given, exclude=best)) == rest[:5]
    assert model.recommend("u7", allow=[]).is_empty()
    with pytest.warns(FactorloomWarning, match="`allow`: left out 1 .* such as 'nothing'"):
        assert ids(model.recommend("u7", allow=[best, "nothing"])) == [best]


def test_an_unknown_user_gets_popular_items_flagged_as_a_fallback(model, kind, ids):
    table = model.recommend("nobody", explain=True)
    n_users = training_events(kind).unique(["user", kind.noun])[kind.noun].value_counts()
    is_listed = n_users[kind.noun].is_in(ids(table))
    assert n_users["count"].filter(is_listed).mean() > n_users["count"].mean()
    assert table["fallback"].all()
    assert table["reason"].str.starts_with("popular").all()
    assert model.recommend(history=[])["fallback"].all()


def test_a_new_user_gets_items_that_go_with_their_history(model, ids):
    own = ["x1", "x4", "x7", "x10"]
    table = model.recommend(history=own, k=5)
    assert all(int(item[1:]) % 3 == 1 and item not in own for item in ids(table))
    assert len(table) == 5


@pytest.mark.parametrize("argument", ["history", "recent"])
def test_a_new_user_with_events_gets_a_list_of_their_own(model, ids, argument):
    table = model.recommend(k=999, **{argument: ["x1", "x4"]})
    assert set(ids(table)) == EVERYTHING - {"x1", "x4"}
    assert not table["fallback"].any()
    assert ids(table) != ids(model.recommend("nobody", k=999, exclude=["x1", "x4"]))


def test_recent_events_count_for_one_list_alone(model, ids, seen):
    before = model.recommend("u7", k=999)
    first = ids(before)[0]
    assert set(ids(model.recommend("u7", k=999, recent=[first]))) == EVERYTHING - seen - {first}
    assert_frame_equal(model.recommend("u7", k=999), before)


def test_a_time_is_understood_or_refused(model):
    for at in ("now", "2024-02-01 19:30", datetime.datetime(2024, 2, 1)):
        assert len(model.recommend("u7", at=at)) == 10
    with pytest.raises(InputError, match="teatime"):
        model.recommend("u7", at="teatime")


def test_explaining_changes_no_list(model):
    table = model.recommend_batch(["u7", "nobody", "u8"], explain=True)
    assert table["reason"].str.len_chars().min() > 0
    assert_frame_equal(table.drop("reason"), model.recommend_batch(["u7", "nobody", "u8"]))


def test_similar_items_are_of_the_same_group(model, ids):
    found = ids(model.similar_items("x1", 5, exclude=["x4"]))
    assert len(found) == 5
    assert all(int(item[1:]) % 3 == 1 and item not in ("x1", "x4") for item in found)
    with pytest.raises(InputError, match="has not seen"):
        model.similar_items("nothing")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"k": 0}, "`k` must be"), ({"k": 1.5}, "`k` must be"), ({"alow": []}, "called alow")],
)
def test_a_bad_argument_is_named(model, arguments, message):
    with pytest.raises(InputError, match=message):
        model.recommend("u7", **arguments)


def test_the_signatures_show_the_options(model):
    shared = {"allow", "exclude", "include_seen", "only_seen", "explain"}
    assert shared | {"history", "recent", "at"} <= set(
        inspect.signature(model.recommend).parameters
    )
    assert shared <= set(inspect.signature(model.recommend_batch).parameters)
    assert "only_seen:" in model.recommend.__doc__


# Batches.


def assert_same_lists(table, singly):
    assert_frame_equal(table, pl.concat(singly), rel_tol=1e-3, abs_tol=1e-4)


def test_a_batch_gives_the_lists_of_single_queries(model):
    users = ["u9", "nobody", "u1", "u9"]
    singly = [model.recommend(user, k=3) for user in users]
    assert_same_lists(model.recommend_batch(users, 3), singly)
    assert_same_lists(model.recommend_batch({"user": users}, 3), singly)
    assert model.recommend_batch(k=1)["user"].equals(model.users()["user"])
    assert model.recommend_batch([]).is_empty()


@pytest.mark.parametrize("options", [{}, {"include_seen": True}, {"only_seen": True}])
def test_a_batch_of_histories_gives_the_lists_of_single_queries(model, options):
    histories = [["x0"], ["x1", "x4", "x1"], [], ["x2"], []]
    users = [None, None, None, "u7", "u8"]
    options = options | {"k": 4, "explain": True}
    singly = [
        model.recommend(user, history=history, **options).with_columns(query=pl.lit(row, pl.Int64))
        for row, (user, history) in enumerate(zip(users, histories, strict=True))
    ]
    assert_same_lists(model.recommend_batch({"history": histories[:3]}, **options), singly[:3])
    table = {"history": histories, "user": users}
    assert_same_lists(model.recommend_batch(table, **options), singly)


def test_a_file_holds_histories_as_text_with_any_times(model, tmp_path):
    (tmp_path / "plain.csv").write_text("history\nx0\nx1|x4\n")
    expected = model.recommend_batch({"history": [["x0"], ["x1", "x4"]]})
    assert_frame_equal(model.recommend_batch(tmp_path / "plain.csv"), expected)

    (tmp_path / "timed.csv").write_text("cart,time\nx1|x4,2024-02-03 19:30\n")
    table = model.recommend_batch(tmp_path / "timed.csv", columns={"history": "cart"})
    expected = model.recommend(history=["x1", "x4"], at="2024-02-03 19:30")
    assert_same_lists(table.drop("query"), [expected])


# What a model holds.


def test_it_lists_its_users_its_items_and_each_users_own(model, kind, ids):
    events = training_events(kind)
    expected = events.group_by("user").agg(pl.col(kind.noun).n_unique())
    assert sorted(model.users().rows()) == sorted(expected.rows())
    assert set(ids(model.items())) == EVERYTHING

    own = model.seen_items("u7").select(kind.noun, kind.events)
    assert sorted(own.rows()) == sorted(events.filter(user="u7")[kind.noun].value_counts().rows())
    assert own[kind.events].is_sorted(descending=True)
    assert model.seen_items("nobody").is_empty()


def test_a_file_a_pickle_and_a_copy_hold_the_whole_model(model, kind, tmp_path):
    model.update(events_of(kind, [("ann", "x1"), ("u7", "fresh"), ("ann", "fresh")]))
    model.save(tmp_path / "model")
    pickled = pickle.dumps(model)
    assert b"factorloom._" not in pickled
    for twin in (fl.load(tmp_path / "model"), pickle.loads(pickled), copy.deepcopy(model)):
        assert_frame_equal(twin.recommend_batch(explain=True), model.recommend_batch(explain=True))
        assert twin.describe() == model.describe()
        assert twin.get_params()["n_factors"] == 8


def test_scikit_learn_clones_it_unfitted(model):
    assert clone(model).get_params() == model.get_params()
    with pytest.raises(InputError, match="not fitted"):
        clone(model).recommend("u7")


# Changes.


def test_an_update_adds_events_users_and_items(model, kind, ids, seen):
    model.update(events_of(kind, [("u7", "x0"), ("ann", "fresh"), ("bob", "fresh")]))
    assert set(ids(model.recommend("u7", k=999))) == (EVERYTHING | {"fresh"}) - seen - {"x0"}
    assert set(ids(model.recommend("u7", k=999, only_seen=True))) == seen | {"x0"}
    assert ids(model.recommend("ann", only_seen=True)) == ["fresh"]
    assert not model.recommend("ann")["fallback"].any()
    assert len(model.users()) == N_USERS + 2


def test_a_batch_that_is_sent_again_is_skipped_even_after_forgetting(model, kind):
    batch = events_of(kind, [("u7", "x0"), ("ann", "x1")])
    before = model.update(batch).forget("ann").describe()
    with pytest.warns(FactorloomWarning, match="already taken"):
        assert model.update(batch).describe() == before


def test_forgotten_users_are_gone_from_the_file(model, kind, tmp_path):
    (tmp_path / "users.csv").write_text("user\nu13\nu14\n")
    (tmp_path / "ids.txt").write_text("u15\nu16\n")
    for users in ("u10", ["u11", "u11"], {"user": ["u12"]}, tmp_path / "users.csv", []):
        model.forget(users)
    model.forget(tmp_path / "ids.txt").save(tmp_path / "model")

    saved = (tmp_path / "model").read_bytes()
    assert b'"u17"' in saved
    assert not any(f'"u{user}"'.encode() in saved for user in range(10, 17))
    assert model.describe()[kind.events] == 12 * (N_USERS - 7)
    assert model.recommend("u10")["fallback"].all()


def test_one_unknown_user_means_that_nobody_is_forgotten(model):
    with pytest.raises(InputError, match=r"no user 'nobody'.*nobody was forgotten"):
        model.forget(["u5", "nobody"])
    assert len(model.users()) == N_USERS


def test_threads_may_update_and_query_at_once(model, kind):
    def add_and_ask(number):
        user = f"new{number}"
        model.update(events_of(kind, [(user, "x1"), (user, "x4")], first_day=100 + number))
        return len(model.recommend(user, only_seen=True))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(add_and_ask, range(12))) == [2] * 12
    assert model.describe()[kind.events] == 12 * N_USERS + 24


# The command and the server.

# Each way of asking, as flags and as the arguments of `recommend`.
QUERIES = {
    "--user u7 -k 3 --explain": {"user": "u7", "k": 3, "explain": True},
    "--user u7 --only-seen": {"user": "u7", "only_seen": True},
    "--user u7 --include-seen --allow x1,x2,x4 --exclude x2": {
        "user": "u7",
        "include_seen": True,
        "allow": ["x1", "x2", "x4"],
        "exclude": ["x2"],
    },
    "--user u7 --recent x0,x3 --at 2024-02-03T19:30": {
        "user": "u7",
        "recent": ["x0", "x3"],
        "at": "2024-02-03T19:30",
    },
    "--history x1,x4": {"history": ["x1", "x4"]},
    "--user nobody": {"user": "nobody"},
}


@pytest.fixture
def command(cli, kind, model, tmp_path, monkeypatch):
    """A function that runs one of the kind's commands on a copy of its model."""
    monkeypatch.chdir(tmp_path)
    model.save("model")

    def run(line, status=0):
        name, *flags = line.split()
        return cli(kind.command, name, "model", *flags, status=status)

    return run


def test_the_command_gives_pythons_lists(command, model, kind, tmp_path):
    (tmp_path / "ids.csv").write_text(f"{kind.noun}\nx1\nx4\n")
    (tmp_path / "carts.csv").write_text("history\nx1|x4\n")
    expected = {f"recommend {flags}": model.recommend(**given) for flags, given in QUERIES.items()}
    expected |= {
        "recommend --history @ids.csv": model.recommend(history=["x1", "x4"]),
        "recommend --history ids.csv": model.recommend(history=["x1", "x4"]),
        "recommend --all-users -k 2": model.recommend_batch(k=2),
        "recommend --queries carts.csv": model.recommend_batch({"history": [["x1", "x4"]]}),
        "similar --item x1 --allow @ids.csv": model.similar_items("x1", allow="x4"),
        f"similar --{kind.noun} x1": model.similar_items("x1"),
    }
    for line, table in expected.items():
        assert command(f"{line} --json").json == {f"{kind.noun}s": table.to_dicts()}, line
    assert command("recommend --user u7").out == model.recommend("u7").write_csv()


def test_update_and_forget_may_replace_their_model(command, kind, tmp_path):
    events_of(kind, [("ann", "x1"), ("ann", "x4")]).write_csv("new.csv")
    updated = command("update new.csv -o model --json").json
    assert updated[kind.events] == 12 * N_USERS + 2
    assert updated.get("added_users", updated.get("new_users")) == 1

    (tmp_path / "users.csv").write_text("user\nu1\nu2\n")
    removed = command("forget --user ann --user @users.csv -o model --json").json
    assert (removed["removed_users"], removed[f"removed_{kind.events}"]) == (3, 26)
    assert len(fl.load("model").users()) == N_USERS - 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("recommend", "give one of --user"),
        ("recommend --user u7 --all-users", "drop --user"),
        ("recommend --user u7 -k 0", "-k must be"),
        ("recommend --user u7 -o model", "also an input"),
        ("recommend --history gone.csv", "gone.csv"),
        ("similar --item nothing", "has not seen"),
        ("forget --user u7 --user nobody -o model", "no user 'nobody'"),
    ],
)
def test_a_bad_command_gets_a_message_and_changes_no_file(command, tmp_path, line, message):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert message in command(line, status=2).err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.fixture(scope="module")
def server(folder, tmp_path_factory):
    with _running(tmp_path_factory.mktemp("log"), *folder.glob("*.safetensors")) as running:
        yield running


def test_the_server_gives_pythons_lists(server, name, model, kind):
    def post(route, **body):
        return server.post(f"{name}/{route}", **body)[f"{kind.noun}s"]

    for arguments in QUERIES.values():
        assert post("recommend", **arguments) == model.recommend(**arguments).to_dicts()
    for queries in (
        [{"user": "u1"}, {"user": 5}],
        [{"history": ["x1"]}, {"history": ["x2", "x5"], "user": "u7"}],
    ):
        assert post("recommend", queries=queries) == model.recommend_batch(queries).to_dicts()
    for key in ("item", kind.noun):
        assert post("similar", **{key: "x1"}) == model.similar_items("x1").to_dicts()


def test_the_server_looks_up_users_and_items(server, name, model, kind):
    def get(path):
        return server.client.get(f"/models/{name}/{path}").json()

    assert get("seen?user=u7")[f"{kind.noun}s"] == model.seen_items("u7").to_dicts()
    assert set(get("users?prefix=u5")["users"]) == {"u5"} | {f"u5{digit}" for digit in range(10)}
    assert get("items?text=x1")[f"{kind.noun}s"] == [{kind.noun: "x1", "name": None, "exact": True}]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"user": "u7", "alow": []}, "alow"),
        ({"user": "u7", "k": 1001}, "k: "),
        ({"user": "u7", "only_seen": "yes"}, "only_seen"),
        ({"user": "u7", "allow": "ids.csv"}, "allow"),
        ({"user": "u7", "recent": ["x1"] * 201}, "recent"),
        ({"user": "u7", "queries": [{"user": "u8"}]}, "drop user"),
        ({"queries": [{"user": "u8"}] * 11, "k": 1000}, "limit"),
    ],
)
def test_a_bad_request_names_its_field(server, name, body, message):
    assert message in server.post(f"{name}/recommend", 422, **body)["detail"]
