import contextlib
import os
import re
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import httpx
import polars as pl
import psutil
import pytest

import factorloom as fl
from factorloom._simulate.city import simulate_city
from factorloom._simulate.clicks import simulate_ads
from factorloom._simulate.items import simulate_shop

MARKUP = "<img src=x onerror=alert(1)>"
TOKEN = {"authorization": "Bearer sesame"}


@dataclass
class Server:
    address: str
    client: httpx.Client
    log: Path
    process: subprocess.Popen

    def workers(self):
        children = psutil.Process(self.process.pid).children()
        return [
            child
            for child in children
            if child.status() != "zombie" and child.net_connections("tcp")
        ]

    def mapped_copies(self):
        """The workers' mappings of models, whose files have no name."""
        maps = [each for worker in self.workers() for each in worker.memory_maps()]
        return [
            each
            for each in maps
            if re.search(r"/#\d+|/tmp\w{8}( \(deleted\))?$|memfd:factorloom", each.path)
        ]

    def metric(self, line):
        found = re.search(
            re.escape(line) + r" (\S+)", self.client.get("/metrics", headers=TOKEN).text
        )
        return found and float(found[1])

    def post(self, route, status=200, **body):
        response = self.client.post(f"/models/{route}", json=body)
        assert response.status_code == status, response.text
        return response.json()


@contextlib.contextmanager
def _running(folder, *arguments, token=""):
    command = [sys.executable, "-m", "factorloom", "serve", *map(str, arguments), "--port", "0"]
    environment = os.environ | {"FACTORLOOM_TOKEN": token}
    with (
        (folder / "server.log").open("w") as log,
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=log, text=True, env=environment
        ) as process,
    ):
        try:
            address = process.stdout.readline().strip()
            assert address, (folder / "server.log").read_text()
            with httpx.Client(base_url=address, timeout=60, trust_env=False) as client:
                yield Server(address, client, folder / "server.log", process)
        finally:
            process.send_signal(signal.SIGCONT)
            process.terminate()


@pytest.fixture(scope="session")
def until():
    def wait(condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.1)

    return wait


@pytest.fixture(scope="session")
def markup():
    return MARKUP


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """A folder of simulated models. The usual country and every third place have HTML as names."""
    folder, ads = tmp_path_factory.mktemp("models"), simulate_ads(4000)
    ads = ads.with_columns(pl.col("country").replace("USA", MARKUP))
    fl.FFMClassifier(4, threads=1).fit(ads.drop("clicked"), ads["clicked"]).save(
        folder / "ads.safetensors"
    )
    (folder / "rows.ffm").write_text("1 0:1:1 1:7:0.5\n0 0:2:1 1:7:1\n1 0:1:1 1:8:1\n")
    fl.FFMClassifier(2).fit(folder / "rows.ffm").save(folder / "sparse.safetensors")
    city = simulate_city(6000, 120, 450, seed=1)
    places = city.places.with_columns(
        name=pl.when(pl.int_range(450) % 3 == 0).then(pl.lit(MARKUP)).otherwise("name")
    )
    places = places.with_columns(
        pl.col("lat", "lon").gather(pl.int_range(450) // 2 * 2)
    )  # Two at each spot.
    checkins = fl.read_checkins(city.checkins, friends=city.friends, places=places)
    fl.Recommender(n_factors=16).fit(checkins).save(folder / "city.safetensors")
    events, items, users = simulate_shop(2000, 100, 120)
    shop = fl.ItemRecommender(context="device", epochs=2, tune=False, threads=1)
    shop.fit(events, items.with_columns(name=pl.col("name") + MARKUP), users).save(
        folder / "shop.safetensors"
    )
    titles = [
        "Aliens (1986)",
        "Alien (1979)",
        "Godfather, The (1972)",
        "Godfather: Part II, The (1974)",
        "300 (2007)",
        "Amélie (2001)",
    ]
    names = pl.Series([*titles, *(f"Film {number}" for number in range(114))])
    numbered = (pl.col("item").str.slice(1).cast(int) + 290).cast(str)
    films = items.select(numbered, name=names)
    fl.ItemRecommender(model="ease", tune=False).fit(events.select("user", numbered), films).save(
        folder / "films.safetensors"
    )
    fl.Recommender("popular").fit(checkins).save(folder / "town.safetensors")
    return folder


@pytest.fixture(scope="session")
def server(models, tmp_path_factory):
    with _running(tmp_path_factory.mktemp("log"), *sorted(models.glob("*.safetensors"))) as running:
        yield running


@pytest.fixture
def serve(tmp_path):
    """Start a server of the test's own."""
    with contextlib.ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(
            _running(tmp_path, *arguments, **options)
        )
