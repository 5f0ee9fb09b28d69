"""Tiny saved models of every kind, with the outputs that every later release must give.

They are fitted on simulated data. `python -m tests.saved_models.specimens` adds those that the
current format lacks. It never replaces one.
"""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse

import factorloom as fl
from factorloom._fm.models.base import family
from factorloom._poi.registry import model_names
from factorloom._simulate.city import simulate_city
from factorloom._simulate.items import simulate_shop
from factorloom._storage.contents import FORMAT_VERSION
from tests.click.tables.listings import FEATURES, listings

FOLDER = Path(__file__).parent
ROWS = pl.DataFrame(
    {
        "site": ["a", "b", "007", None, "new"],
        "count": [1, 0, 250, None, -3],
        "price": [1.5, 20.25, None, 3.0, 1e4],
        "tags": ["p", "p|q", None, "q|r", "s"],
        "at": [
            "2024-03-01 09:00",
            "2024-03-02 19:30",
            None,
            "2024-03-04 23:59",
            "2025-01-01 00:00",
        ],
    }
)
MATRIX = sparse.csr_array([[1, 0, 0.5, 0], [0, 1, 0, 2.0], [1, 0, 0, 1], [0, 1, 1, 0]])
QUERIES = pl.DataFrame(
    {"user": ["u1", "u7", "nobody"], "hour": [9, 19, 12], "weekday": ["Monday", "Friday", "Sunday"]}
)


def saved() -> list[Path]:
    return sorted(FOLDER.glob("format_*/*.safetensors"))


def outputs(path: Path, model) -> dict[str, list]:
    if path.stem.endswith("rules"):
        lists = model.recommend("u1", k=3, where=["price<20"], max_per={"kind": 1})
        return {"items": lists["item"].to_list(), "scores": lists["score"].to_list()}
    if path.name.startswith("poi"):
        lists = _place_lists(path, model)
        return {"places": lists["place"].to_list(), "scores": lists["score"].to_list()}
    if path.name.startswith("items"):
        lists = model.recommend_batch(
            {"user": ["u1", "u7", "nobody"], "device": ["phone", "desktop", "phone"]}, k=3
        )
        lists = pl.concat(
            [lists, model.recommend(history=["i1"], features={"club": "yoga"}, k=3)], how="diagonal"
        )
        return {"items": lists["item"].to_list(), "scores": lists["score"].to_list()}
    rows = MATRIX if "sparse" in path.name else ROWS
    if "listings" in path.name:
        rows = pl.read_json(FOLDER / "listings.json").select(model.feature_names_in_)
    scores = model.predict_proba(rows)[:, 1] if hasattr(model, "classes_") else model.predict(rows)
    return {"scores": scores.tolist()}


def _place_lists(path: Path, model) -> pl.DataFrame:
    """Ask for lists in a way that avoids the known faults in an old format's answers."""
    old_format, queries, allow = path.parent.name, QUERIES, None
    if old_format in ("format_1", "format_2"):  # The weekday of an unknown user was ignored.
        queries = QUERIES.with_columns(weekday=pl.when(pl.col("user") != "nobody").then("weekday"))
    if old_format == "format_1":  # Every visited place was listed.
        model.set_params(min_visitors=1)
    if old_format == "format_2" and path.name.startswith(
        "poi-ranker"
    ):  # Private places counted in the scores.
        allow = model.places()["place"]
        model.set_params(min_visitors=1)
    return model.recommend_batch(queries, k=3, allow=allow)


def _click_models() -> Iterator[tuple[str, object]]:
    table, labels = pl.concat([ROWS[:4]] * 3), np.array(["yes", "no", "yes", "no"] * 3)
    small = {"n_factors": 2, "epochs": 10, "threads": 1}
    of_table = small | {"multi": {"tags": "|"}}
    yield "ffm", fl.FFMClassifier(**of_table).fit(table, labels)
    yield "ffm-regression", fl.FFMRegressor(**of_table).fit(table, np.arange(12.0) % 4)
    yield "fm-hashed", fl.FMClassifier(hash_buckets=4, **of_table).fit(table, labels)
    yield "gibbs", fl.FMClassifier(solver="gibbs", **of_table).fit(table, labels)
    for name in family("FM"):
        yield name, fl.FMClassifier(model=name, **of_table).fit(table, labels)
    for bits in (8, 16):
        yield f"ffm-{bits}-bits", fl.FFMClassifier(**of_table).fit(table, labels).shrink(bits)
    continued = fl.FMClassifier(
        solver="ftrl", l1=0.1, n_factors=2, multi={"tags": "|"}, half_life=100
    )
    yield "ftrl-continued", continued.partial_fit(table, labels).partial_fit(table, labels)
    yield "ffm-sparse", fl.FFMClassifier(fields=[0, 0, 1, 1], **small).fit(MATRIX, labels[:4])
    yield (
        "imported-sparse",
        fl.import_model(FOLDER.parent / "click/interop/peer_models/xlearn-fm.bin"),
    )


def _table_models() -> Iterator[tuple[str, object]]:
    """Between them, these have every kind of field and of label."""
    table = listings(3000)
    small = {"n_factors": 2, "epochs": 2, "threads": 1}
    rows = table.select(FEATURES)
    yield "classes", fl.FMClassifier(**small).fit(rows, table["grade"]).shrink()
    counts = fl.FMRegressor(loss="poisson", exposure="nights", **small)
    yield "poisson", counts.fit(table["size", "nights"], table["calls"])
    yield "tweedie", fl.FMRegressor(loss="tweedie", **small).fit(rows[:, 2:5], table["cost"])
    grades = fl.FMRegressor(**small).fit(rows[:, 2:5], table["calls"], groups=table["host"])
    yield "grades", grades
    blend = fl.AutoRegressor(bins=16).fit(table["lat", "lon", "host", "guest"], table["price"])
    yield "blend", blend.shrink()


def _place_models() -> Iterator[tuple[str, object]]:
    hamlet, town = (
        fl.read_checkins(city.checkins, friends=city.friends, places=city.places)
        for city in (simulate_city(150, 12, 30), simulate_city(1200, 50, 60))
    )
    for name in model_names():
        small = {"n_factors": 3} if name.startswith(("tenmf", "nmf", "geo-pfm", "ranker")) else {}
        yield (
            name,
            fl.Recommender(name, threads=1, **small).fit(town if name == "ranker" else hamlet),
        )
    yield "ranker-blend", fl.Recommender().fit(hamlet)
    yield "tenmf-weekday", fl.TenMF(n_factors=3, slots=[24, 4], context="weekday").fit(hamlet)


def _item_models() -> Iterator[tuple[str, object]]:
    small = {"n_factors": 3, "neighbours": 5, "context": "device", "threads": 1}
    shop = simulate_shop(200, 24, 36)
    for name in ("auto", "fm", "ease"):
        yield name, fl.ItemRecommender(model=name, **small).fit(*shop)
    ranked = fl.ItemRecommender(tune=False, **small).fit(*simulate_shop(2800, 100, 36))
    yield "second-stage", ranked.update({"user": ["u1", "ann"], "item": ["new", "new"]})
    stocked = shop.items.with_columns(available=pl.int_range(pl.len()) % 2 == 0)
    yield "rules", fl.ItemRecommender(model="ease", tune=False).fit(shop.events, stocked)


def main() -> None:
    folder = FOLDER / f"format_{FORMAT_VERSION}"
    folder.mkdir(exist_ok=True)
    models_of_kind = {"click": _click_models(), "poi": _place_models(), "items": _item_models()}
    models_of_kind["click-listings"] = _table_models()
    for kind, models in models_of_kind.items():
        for name, model in models:
            path = folder / f"{kind}-{name}.safetensors"
            if not path.exists():
                model.save(path)
                path.with_suffix(".json").write_text(json.dumps(outputs(path, model)) + "\n")


if __name__ == "__main__":
    main()
