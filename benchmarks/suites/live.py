"""A live shop: events and lists over HTTP, restarts with a store, and lists under rules."""

import json
import time
import urllib.request
from pathlib import Path

import numpy as np
import polars as pl

import factorloom as fl
from benchmarks.http_load import Load, proportional_memory, request, serving
from benchmarks.markdown import quantity
from benchmarks.processes import factorloom, say, scratch
from benchmarks.results import Options, Report, Table
from benchmarks.stopwatch import seconds_for_each
from factorloom._simulate.items import simulate_shop

_WORKERS = 2
_CONNECTIONS = 8
_TURNS = 3
_SHELVES = 100
_EVENTS_A_REQUEST = 1000
_RULES = {
    "None": {},
    "A filter that keeps 1%": {"where": ["shelf=s7"]},
    "At most 2 of a kind": {"max_per": {"kind": 2}},
    "A boost for 1%": {"boost": {"shelf=s7": 1.5}},
}


def run(options: Options) -> Report:
    scale = 10 if options.quick else 1
    n_items, n_in_file, n_stored = 100_000 // scale, 200_000 // scale, 200_000 // scale
    shop = simulate_shop(n_in_file + n_stored, 20_000 // scale, n_items)
    shelves = pl.format("s{}", pl.int_range(pl.len()) % _SHELVES)
    events = shop.events.drop("device")
    with scratch() as folder:
        model, store = folder / "shop.safetensors", folder / "store.sqlite"
        events[:n_in_file].write_csv(folder / "events.csv")
        shop.items.with_columns(shelf=shelves).write_csv(folder / "items.csv")

        def fit(**flags: object) -> None:
            say("Fitting the shop")
            files = [folder / "events.csv", "--items", folder / "items.csv", "-o", model]
            factorloom("items fit", *files, no_tune=True, **flags)

        fit()
        with serving(model, store=store) as (port, _):
            _post_all(port, events[n_in_file:])
        restarts = [_restart(f"{n_stored:,} events, none of them fitted", model, store=store)]
        fit(store=store)
        restarts.append(_restart(f"{n_stored:,} events, all fitted", model, store=store))
        restarts.append(_restart("None, with the same model", model))

        sample = events.sample(5000, seed=0).select("user", "item")
        loads = _loads(model, store, sample, seconds=5 / scale)
        rules = _rules(model, sample["user"].head(200).to_list())
    note = f"The shop is simulated, with {n_items:,} items and {len(events):,} events."
    return Report(tables=[loads, Table("Starting the server", restarts), rules], notes=[note])


def _post_all(port: int, events: pl.DataFrame) -> None:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    url = f"http://127.0.0.1:{port}/models/shop/events"
    for batch in events.iter_slices(_EVENTS_A_REQUEST):
        body = json.dumps({"events": batch.to_dicts()}).encode()
        opener.open(urllib.request.Request(url, body, {"Content-Type": "application/json"})).close()


def _restart(title: str, model: Path, **flags: object) -> dict[str, object]:
    began = time.perf_counter()
    with serving(model, **flags) as (_, server):
        return {
            "Store": title,
            "Time to start": quantity(time.perf_counter() - began, "s"),
            "Memory": quantity(proportional_memory(server), "bytes"),
        }


def _loads(model: Path, store: Path, sample: pl.DataFrame, seconds: float) -> Table:
    """Ask for lists alone, then with an event for each list, and send events alone."""
    queries = [request("POST /models/shop/recommend", {"user": user}) for user in sample["user"]]
    events = [request("POST /models/shop/events", {"events": [row]}) for row in sample.to_dicts()]
    with serving(model, _WORKERS, store=store) as (port, _):
        lists, busy_lists = Load(port, queries, _CONNECTIONS), Load(port, queries, _CONNECTIONS)
        paced, flood = Load(port, events, _CONNECTIONS), Load(port, events, _CONNECTIONS)
        Load(port, queries).run_beside(Load(port, events), 1)  # This warms the server up.
        for _ in range(_TURNS):
            time.sleep(1)  # The workers catch up with the events.
            lists.run(seconds)
            paced.highest_rate = lists.rate
            busy_lists.run_beside(paced, seconds)
            flood.run(seconds)
    loads = {
        "`recommend` alone": lists,
        "`recommend`, while events arrive": busy_lists,
        "Those events, paced at the first row's rate": paced,
        "Single events alone": flood,
    }
    rows = [{"Load": name} | load.figures() for name, load in loads.items()]
    return Table(f"{_WORKERS} workers, and {_CONNECTIONS} connections for each load", rows)


def _rules(path: Path, users: list[str]) -> Table:
    model = fl.load(path)
    seconds = {}
    for name, rules in _RULES.items():
        passes = seconds_for_each(lambda user, rules=rules: model.recommend(user, **rules), users)
        seconds[name] = float(np.median(passes))
    rows = [
        {"Rule": name, "One list": quantity(one, "s"), "Ratio": f"{one / seconds['None']:.2f}×"}
        for name, one in seconds.items()
    ]
    return Table("Lists under rules, in process", rows)
