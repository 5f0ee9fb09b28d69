"""A server with a store: what it acknowledges is never lost, and never counted twice."""

# Each lambda is used up before its loop goes on.
# ruff: noqa: B023

import contextlib
import functools
import itertools
import resource
import shutil
import sqlite3
import threading
import time
from datetime import UTC, datetime, timedelta

import httpx
import polars as pl
import psutil
import pytest

import factorloom as fl
from factorloom._simulate.city import simulate_city
from factorloom._simulate.items import simulate_shop

pytestmark = pytest.mark.filterwarnings("ignore::factorloom.errors.FactorloomWarning")
NOUNS = {"shop": "item", "plain": "item", "city": "place"}
QUICK = {
    "shop": ("--epochs", 2, "--no-tune"),
    "plain": ("--model", "ease", "--no-tune"),
    "city": ("--factors", 8),
}


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """A folder of simulated logs and their models, and the time of each log's last event."""
    folder = tmp_path_factory.mktemp("live")
    events, items, _ = simulate_shop(7000, 300, 200)
    city = simulate_city(4000, 100, 200, seed=1)
    events = events.drop("device")
    for name, table in (("shop", events), ("plain", events), ("city", city.checkins)):
        table.write_csv(folder / f"{name}.csv")
    items.write_csv(folder / "items.csv")
    city.places.write_csv(folder / "places.csv")
    quick = {"tune": False, "threads": 1}
    fl.ItemRecommender(epochs=2, **quick).fit(events, items).save(folder / "shop.safetensors")
    fl.ItemRecommender(model="ease", **quick).fit(events, items).save(folder / "plain.safetensors")
    checkins = fl.read_checkins(city.checkins, places=city.places)
    fl.Recommender(n_factors=8, threads=1).fit(checkins).save(folder / "city.safetensors")
    return folder


@pytest.fixture
def folder(fitted, tmp_path):
    shutil.copytree(fitted, tmp_path, dirs_exist_ok=True)
    return tmp_path


@pytest.fixture
def start(serve, folder):
    def start_server(*names, workers=1, **options):
        models = [folder / f"{name}.safetensors" for name in names]
        return serve(*models, "--store", folder / "live.sqlite", "--workers", workers, **options)

    return start_server


def event(folder, name, number, user=None):
    """A later event, by a known or a new user. Each has a time of its own."""
    moment = last_time(folder / f"{name}.csv") + timedelta(minutes=number + 1)
    noun = NOUNS[name]
    user = user or (f"u{number % 7}" if number % 3 else f"new{number % 4}")
    return {"user": user, noun: f"{noun[0]}{number * 7 % 150}", "time": moment.isoformat()}


@functools.cache
def last_time(path):
    time = pl.read_csv(path, try_parse_dates=True)["time"].max()
    return datetime.fromtimestamp(time, UTC) if isinstance(time, int) else time


def on_every_worker(server, path, body=None):
    """Ask over new connections, which the workers share between them."""
    answers = []
    for _ in range(4):
        with httpx.Client(base_url=server.address, trust_env=False, verify=False) as client:
            answers.append(client.request("POST" if body else "GET", path, json=body).json())
    return answers


def n_events(server, name):
    counts = {
        answer.get("events") or answer["checkins"]
        for answer in on_every_worker(server, f"/models/{name}")
    }
    return counts.pop() if len(counts) == 1 else None


def assert_lists_match(server, name, model):
    noun = NOUNS[name]
    for user in ("u1", "u5", "new0", "u40"):
        expected = model.recommend(user, include_seen=True)
        for answer in on_every_worker(
            server, f"/models/{name}/recommend", {"user": user, "include_seen": True}
        ):
            assert [row[noun] for row in answer[f"{noun}s"]] == expected[noun].to_list()


class Load:
    """Clients that send events one at a time, and retry each until it is acknowledged."""

    def __init__(self, folder, names, address):
        self.address = address
        self.sent = {name: [] for name in names}
        self._stop = threading.Event()
        self._threads = [threading.Thread(target=self._send, args=(folder, name)) for name in names]
        for thread in self._threads:
            thread.start()

    def _send(self, folder, name):
        with httpx.Client(trust_env=False, timeout=3, verify=False) as client:
            for number in itertools.takewhile(lambda _: not self._stop.wait(0.02), range(2000)):
                body = {"events": [event(folder, name, number) | {"id": number}]}
                while True:
                    with contextlib.suppress(httpx.TransportError):
                        client.post(
                            f"{self.address}/models/{name}/events", json=body
                        ).raise_for_status()
                        break
                    time.sleep(0.1)
                self.sent[name].append(event(folder, name, number))

    def wait_for_more(self, until):
        before = {name: len(events) for name, events in self.sent.items()}
        until(lambda: all(len(self.sent[name]) > count + 10 for name, count in before.items()))

    def stop(self):
        self._stop.set()
        for thread in self._threads:
            thread.join()


@pytest.mark.slow
def test_kills_and_swaps_lose_nothing_and_count_nothing_twice(start, folder, until, cli):
    server = start(*NOUNS, workers=2)
    sizes = {name: n_events(server, name) for name in NOUNS}
    load = Load(folder, NOUNS, server.address)
    try:
        load.wait_for_more(until)
        server.workers()[0].kill()
        load.wait_for_more(until)
        for process in [
            psutil.Process(server.process.pid),
            *psutil.Process(server.process.pid).children(),
        ]:
            process.kill()
        server = start(*NOUNS, workers=2)
        load.address = server.address
        load.wait_for_more(until)
        shutil.copy(folder / "shop.safetensors", folder / "copy")
        (folder / "copy").replace(folder / "shop.safetensors")
        until(lambda: "Took up the new shop" in server.log.read_text())
    finally:
        load.stop()
    for name, events in load.sent.items():
        until(lambda: n_events(server, name) == sizes[name] + len(events))
        assert_lists_match(server, name, fl.load(folder / f"{name}.safetensors").update(events))

    for name, kind in (("shop", "items"), ("city", "poi")):
        model = folder / f"{name}.safetensors"
        cli(
            kind,
            "fit",
            folder / f"{name}.csv",
            "--store",
            folder / "live.sqlite",
            *QUICK[name],
            "-o",
            model,
        )
        later = event(folder, name, 3000)
        server.post(f"{name}/events", events=[later])
        version = cli("info", model, "--json").json["version"]
        until(
            lambda: all(
                one["version"] == version for one in on_every_worker(server, f"/models/{name}")
            )
        )
        until(lambda: n_events(server, name) == sizes[name] + len(load.sent[name]) + 1)
        assert_lists_match(server, name, fl.load(model).update([later]))


def test_requests_are_checked_whole_and_changes_last_through_a_refit(start, folder, until, cli):
    server = start(*NOUNS)
    for name, noun in NOUNS.items():
        size = n_events(server, name)
        good = event(folder, name, 1)
        for bad in ({"user": None}, {noun: " "}, {"time": "soon"}, {"id": 1, "user": "other"}):
            server.post(f"{name}/events", 422, events=[good | {"id": 1}, good | bad])
        for stray in (1e19, 10**400, True, 0, "2999-01-01 10:00"):
            server.post(f"{name}/events", 422, events=[good | {"time": stray}])
        server.post(f"{name}/events", 422, events=[good] * 1001)
        server.post(f"{name}/recommend", 422, user="u1", boost={"name=x": 1e300})
        secrets = [
            event(folder, name, number, "secret-one") | {noun: f"secret-{noun}"}
            for number in range(300)
        ]
        batch = [good | {"id": "a"}, good | {"id": "a"}, good | {"id": "b"}, *secrets]
        assert server.post(f"{name}/events", events=batch)["duplicates"] == 1
        assert server.post(f"{name}/events", events=batch[:3])["accepted"] == 0
        until(lambda: n_events(server, name) == size + 302)

        def listed(name=name, noun=noun, **options):
            return [
                row[noun]
                for row in server.post(f"{name}/recommend", user="u9", **options)[f"{noun}s"]
            ]

        best = listed()[0]
        rows = [
            {noun: best, "available": False},
            {noun: "fresh", "name": "Fresh", "public": True, "promo": 1},
        ]
        path = f"/models/{name}/{noun}s"
        assert (
            server.client.put(
                path, json={f"{noun}s": [*rows, {noun: best, "available": "x"}]}
            ).status_code
            == 422
        )
        assert server.client.put(path, json={f"{noun}s": rows}).json()["accepted"] == 2
        for user in ("secret-one", "u2", "never/seen"):
            assert server.client.delete(f"/models/{name}/users/{user}").json()["deleted"] == user
        until(
            lambda: "u2" not in server.client.get(f"/models/{name}/users?prefix=u2").json()["users"]
        )
        until(lambda: best not in listed(k=1000))
        until(lambda: listed(where=["promo=1"]) == ["fresh"])
        assert not server.client.get(f"/models/{name}/users?prefix=secret").json()["users"]

        kind = "poi" if noun == "place" else "items"
        catalogue = (f"--{noun}s", folder / f"{noun}s.csv")
        store = ("--store", folder / "live.sqlite", "--store-model", name)
        cli(
            kind,
            "fit",
            folder / f"{name}.csv",
            *catalogue,
            *store,
            *QUICK[name],
            "-o",
            folder / "refit",
        )
        refit = fl.load(folder / "refit")
        assert len(refit.users().filter(refit.users()["user"].is_in(["u2", "secret-one"]))) == 0
        assert refit.describe().get("events", refit.describe().get("checkins")) == n_events(
            server, name
        )
        assert best not in refit.recommend("u9", k=1000)[noun]
        assert refit.recommend("u9", where="promo=1")["name"].to_list() == ["Fresh"]
    files = list(folder.glob("live.sqlite*"))
    assert not any(b"secret" in file.read_bytes() for file in [*files, folder / "refit"])
    assert {file.stat().st_mode & 0o777 for file in files} == {0o600}
    assert (
        "--store-model"
        in cli("items", "fit", folder / "shop.csv", *store[:2], "-o", folder / "x", status=2).err
    )


def test_a_home_stays_private_whatever_becomes_of_its_label(start, folder, until, cli):
    def visit(user, place, **more):
        where = {"place": place, "lat": 40.72, "lon": -74.0}
        server.post("city/events", events=[event(folder, "city", 1, user) | where | more])

    def listed():
        answer = server.post("city/recommend", user="u50", allow=["home", "moved", "bar"])
        return [row["place"] for row in answer["places"]]

    server = start("city")
    for category in ("Home (private)", "Cafe"):
        server.client.put(
            "/models/city/places", json={"places": [{"place": "moved", "category": category}]}
        )
    for place in ("home", "moved", "bar"):
        visit("u20", place)
        visit("u21", place)
    visit("owner", "home", category="Home (private)")
    until(lambda: server.client.get("/models/city/seen?user=owner").json()["places"])
    server.client.delete("/models/city/users/owner")
    assert listed() == ["bar"]
    server = start("city")
    assert listed() == ["bar"]

    renamed = folder / "renamed.safetensors"
    store = ("--store", folder / "live.sqlite")
    cli("poi", "fit", folder / "city.csv", *store, "--model", "popular", "-o", renamed)
    lists = fl.load(renamed).recommend("u50", allow=["home", "moved", "bar"])
    assert lists["place"].to_list() == ["bar"]
    # Under another name, the next fit would know nothing of that deletion.
    assert "name its file after 'city'" in cli("serve", renamed, *store, "--port", 0, status=2).err


def test_a_full_disk_refuses_clearly_and_keeps_what_was_acknowledged(start, folder, until):
    server = start("shop", token="sesame")
    assert server.client.delete("/models/shop/users/u1").status_code == 401
    server.client.headers["authorization"] = "Bearer sesame"
    size = server.client.get("/models/shop").json()["events"]
    (worker,) = server.workers()
    worker.rlimit(resource.RLIMIT_FSIZE, (300_000, resource.RLIM_INFINITY))
    for count in range(0, 10_000, 100):
        body = {"events": [event(folder, "shop", count + number) for number in range(100)]}
        response = server.client.post("/models/shop/events", json=body)
        if response.status_code != 200:
            break
    assert count and response.status_code == 507 and "disk is full" in response.json()["detail"]
    until(lambda: server.client.get("/models/shop").json()["events"] == size + count)
    worker.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    server.post("shop/events", **body)
    until(lambda: server.client.get("/models/shop").json()["events"] == size + count + 100)


def test_without_a_store_the_routes_say_why_they_refuse(server):
    assert "--store" in server.post("shop/events", 409, events=[])["detail"]
    assert server.client.put("/models/city/places", json={"places": []}).status_code == 409
    assert server.client.delete("/models/shop/users/u1").status_code == 409
    server.post("ads/events", 404, events=[])


def test_another_programs_file_is_refused_and_left_as_it_was(cli, folder):
    with contextlib.closing(sqlite3.connect(folder / "other.sqlite")) as database:
        database.execute("create table orders (id)")
    for name, words in (("other.sqlite", "another program"), ("items.csv", "is no store")):
        before = (folder / name).read_bytes()
        arguments = (
            "items",
            "fit",
            folder / "shop.csv",
            "--store",
            folder / name,
            "-o",
            folder / "x",
        )
        assert words in cli(*arguments, status=2).err
        assert (folder / name).read_bytes() == before
