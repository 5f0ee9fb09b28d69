"""Run every model on tiny data, and save the results: `python every_kernel.py FOLDER [NAME...]`."""

import sys
from pathlib import Path
from unittest import mock

import numpy as np

import factorloom as fl
from factorloom._fm.registry import MODELS
from factorloom._poi.registry import model_names
from factorloom._simulate.city import simulate_city
from factorloom._simulate.clicks import simulate_ads
from factorloom._simulate.items import simulate_shop

CLICKS = {name: {"model": name} for name in MODELS} | {"gibbs": {"model": "fm", "solver": "gibbs"}}
CLICKS["grouped"] = {"model": "fm", "group": "country"}
# Given settings spare a search, which is slow without the compiler.
PLACES = {"tenmf": {"n_factors": 4, "slots": (4,)}}
NAMES = [
    *(f"click {name}" for name in CLICKS),
    "text ffm",
    "text fm",
    *(f"poi {name}" for name in model_names()),
]
NAMES += ["items auto", "small ffm", "small ftrl"]


def machine(name):
    return fl.FFMClassifier if name == "ffm" else fl.FMClassifier


def click(name, folder):
    rows = simulate_ads(50)
    model = machine(CLICKS[name]["model"])(
        label="clicked", epochs=2, threads=1, **{"n_factors": 4} | CLICKS[name]
    )
    model.fit(rows)
    return np.append(model.predict_proba(rows)[:, 1], model.predict_row(rows.row(0, named=True)))


def small(name, folder):
    """Continued, then rounded: scored from the codes for a frame, and widened for a row."""
    rows, settings = simulate_ads(40), {"solver": "ftrl", "l1": 0.1} if name == "ftrl" else {}
    model = (
        fl.FFMClassifier(4, label="clicked", threads=1, **settings)
        .partial_fit(rows[:20])
        .partial_fit(rows[20:])
    )
    model = model.shrink(16)
    return np.append(model.predict_proba(rows)[:, 1], model.predict_row(rows.row(0, named=True)))


def text(name, folder):
    random, values = (
        np.random.default_rng(0),
        ["1", "0.25", "-1.5e-1", "+2E0", ".1234567890123456789012"],
    )
    lines = []
    for row in range(60):
        ids = [row % 2, 2 + random.integers(5), 2**63 + int(random.integers(3))]
        fields = [f"{field}:" if name == "ffm" else "" for field in range(3)]
        tokens = [
            f"{field}{index}:{random.choice(values)}"
            for field, index in zip(fields, ids, strict=True)
        ]
        tokens += tokens[: row % 2]  # Two features in one field.
        lines.append(f"{row % 2} {' '.join(tokens)} # a remark\r\n")
    (path := folder / f"rows.{name}.txt").write_text("".join(lines))
    return machine(name)(model=name, epochs=2, threads=1).fit(path).predict_proba(path)[:, 1]


def poi(name, folder):
    city = simulate_city(300, 12, 20)
    checkins = fl.read_checkins(city.checkins, friends=city.friends, places=city.places)
    with mock.patch(
        "factorloom._poi.models.ranker.next_visit.head._EPOCHS", 1
    ):  # Each is slow as Python.
        model = fl.Recommender(name, threads=1, **PLACES.get(name, {})).fit(checkins)
    return np.concatenate(
        [model.recommend(user, 12, k=5)["score"].to_numpy() for user in ("u1", "u2")]
    )


def items(name, folder):
    model = fl.ItemRecommender(model=name, n_factors=4, epochs=2, threads=1).fit(
        *simulate_shop(100, 12, 24)
    )
    return model.recommend_batch(["u1", "u2"], k=5)["score"].to_numpy()


def result_of(name, folder):
    job, model = name.split()
    return {"click": click, "small": small, "text": text, "poi": poi, "items": items}[job](
        model, folder
    )


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    for name in sys.argv[2:] or NAMES:
        np.save(folder / f"{name}.npy", result_of(name, folder))
