"""The routes and the page's data keep to the privacy rule."""

import polars as pl

import factorloom as fl

HOME = {
    "place": "hideaway",
    "name": "Ann's flat",
    "category": "Attic",
    "lat": 40.98765,
    "lon": -73.45678,
}


def test_no_route_tells_a_stranger_of_a_private_place(serve, tmp_path):
    cafes = [
        {"place": f"p{n}", "name": "Cafe", "category": "Cafe", "lat": 40.7 + n / 100, "lon": -74.0}
        for n in range(6)
    ]
    visits = [
        {"user": f"u{user}", **cafes[(user + step) % 6]} for user in range(12) for step in range(3)
    ]
    visits += [{"user": "ann", **HOME}, {"user": "ann", **cafes[0]}]
    checkins = pl.DataFrame(visits).with_columns(
        time=pl.datetime(2024, 5, 1 + pl.int_range(pl.len()) % 28, 19)
    )
    fl.Recommender("ease").fit(fl.read_checkins(checkins)).save(tmp_path / "town.safetensors")
    client = serve(tmp_path / "town.safetensors").client

    def tells(response):
        return any(
            str(HOME[column]) in response.text for column in ("name", "category", "lat", "lon")
        )

    assert tells(client.get("/models/town/visited?user=ann"))
    for path in (
        "/models",
        "/models/town",
        "/models/town/users",
        "/models/town/visited?user=u1",
        "/metrics",
    ):
        assert not tells(client.get(path)), path
    everything = {"k": 100, "include_visited": True, "explain": True}
    for query in (
        {"user": "u1"},
        {"user": "u1", "allow": ["hideaway", "p1"]},
        {"user": "u1", "recent": ["hideaway"]},
        {"history": ["hideaway", "p1"]},
        {"user": "u1", "near": [40.99, -73.46], "within_km": 2},
        {"user": "u1", "category": "Atic"},
        {"queries": [{"user": "u1", "hour": 19}]},
    ):
        assert not tells(client.post("/models/town/recommend", json=query | everything)), query
    assert not tells(client.post("/models/town/similar", json={"place": "p0", "k": 100}))
    assert client.post("/models/town/similar", json={"place": "hideaway"}).status_code == 422


def test_suggested_items_do_not_follow_the_log(server):
    items = [
        found["item"] for found in server.client.get("/models/shop/items?text=").json()["items"]
    ]
    assert len(items) == 50
    assert items == sorted(items)
