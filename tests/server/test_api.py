import json
import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

import factorloom as fl
from factorloom._server.schemas import MAX_BODY_BYTES, MAX_ROWS
from factorloom._simulate.clicks import simulate_ads

ROWS = simulate_ads(40, seed=5)
ROW = ROWS.row(0, named=True)
JSON = {"content-type": "application/json"}


def test_predictions_equal_the_librarys(server, models):
    expected = fl.load(models / "ads.safetensors").predict_proba(ROWS)[:, 1]
    as_text = [
        {name.upper(): value and str(value) for name, value in row.items()}
        for row in ROWS.to_dicts()
    ]
    for rows in (ROWS.to_dicts(), as_text, as_text[:1], []):
        np.testing.assert_allclose(
            server.post("ads/predict", rows=rows)["predictions"], expected[: len(rows)], 1e-5
        )


def test_sparse_rows_come_as_text(server, models):
    expected = fl.load(models / "sparse.safetensors").predict_proba(models / "rows.ffm")[:, 1]
    rows = [{"features": line[2:]} for line in (models / "rows.ffm").read_text().splitlines()]
    np.testing.assert_allclose(
        server.post("sparse/predict", rows=rows)["predictions"], expected, 1e-5
    )
    assert len(server.post("sparse/explain", rows=[*rows, {"features": ""}])["rows"]) == 4


def test_explanations_add_up(server):
    (row,) = server.post("ads/explain", rows=[ROW], top=3)["rows"]
    assert sum(term["contribution"] for term in row["terms"]) == pytest.approx(row["score"])
    assert 1 / (1 + np.exp(-row["score"])) == pytest.approx(
        server.post("ads/predict", rows=[ROW])["predictions"][0], 1e-4
    )


@pytest.mark.parametrize(
    "query",
    [
        {"user": "u3", "hour": 19},
        {"user": "u3", "at": "2024-05-17 08:30", "k": 3, "explain": True, "include_visited": True},
        {"user": "u3", "hour": "19:30", "weekday": "Sat", "near": [40.72, -73.99], "within_km": 2},
        {"user": "u3", "hour": 9, "allow": ["p1", "p2", "p300"], "exclude": ["p2"]},
        {"history": ["p1", "p2"], "hour": 9, "explain": True},
        {"history": [{"place": "p1", "hour": 20}], "hour": 9},
        {"user": 12, "hour": 9},
        {"user": "u3", "include_visited": True},
        {"user": "u3", "here": [40.72, -73.99], "category": ["Bar", "Cafe"], "explain": True},
        {"user": "u3", "recent": ["p1", "p2"], "category": "Bar"},
        {
            "recent": [{"place": "p1", "time": "2024-07-01 09:00"}],
            "at": "2024-07-01 09:30",
            "include_visited": True,
        },
    ],
)
def test_recommendations_equal_the_librarys(server, models, query):
    expected = fl.load(models / "city.safetensors").recommend(**query).to_dicts()
    assert expected
    assert server.post("city/recommend", **query)["places"] == expected


def test_recent_checkins_count_for_one_request_alone(server):
    def listed(**query):
        return [row["place"] for row in server.post("city/recommend", user="u3", **query)["places"]]

    before = listed()
    assert before[0] not in listed(recent=[before[0]])
    assert listed() == before
    assert len(listed(at="now", include_visited=True)) == 10


def test_a_query_of_a_batch_may_have_a_position(server):
    def listed(**body):
        return [row["place"] for row in server.post("city/recommend", **body)["places"]]

    placed, unplaced = listed(user="u3", hour=8, here=[40.8, -73.9]), listed(user="u3", hour=8)
    assert placed != unplaced
    queries = [{"user": "u3", "hour": 8}, {"user": "u3", "hour": 8, "lat": 40.8, "lon": -73.9}]
    assert listed(queries=queries) == unplaced + placed


def test_batches_similar_places_and_users(server, models):
    model, queries = (
        fl.load(models / "city.safetensors"),
        [{"user": "u3", "hour": 8}, {"user": "u4", "hour": 20}],
    )
    for found, expected in (
        (server.post("city/recommend", queries=queries), model.recommend_batch(queries)),
        (server.post("city/similar", place="p1"), model.similar_places("p1")),
        (server.client.get("/models/city/visited?user=u3").json(), model.visited_places("u3")),
    ):
        assert [row["place"] for row in found["places"]] == expected["place"].to_list()
    assert set(server.client.get("/models/city/users?prefix=u11").json()["users"]) == {
        "u11",
        *(f"u11{n}" for n in range(10)),
    }


@pytest.mark.parametrize(
    ("route", "body", "status", "named"),
    [
        ("ads/predict", {}, 422, "rows"),
        (
            "ads/predict",
            {"rows": [ROW, {"country": "UK"}]},
            422,
            "rows[1]: the row has no column 'ad_type'",
        ),
        ("ads/predict", {"rows": [ROW | {"price": "dear"}]}, 422, "'price'"),
        ("ads/explain", {"rows": [ROW | {"price": "\ud800"}]}, 422, "'price'"),
        ("ads/predict", {"rows": [{}] * (MAX_ROWS + 1)}, 422, "at most 10000"),
        ("sparse/predict", {"rows": [{"features": "0:3"}]}, 422, "'0:3'"),
        ("sparse/predict", {"rows": [{"features": "0:1:1\n1 0:2:1"}]}, 422, "features"),
        ("ads/recommend", {"user": "u3", "hour": 1}, 404, "click model"),
        ("other/predict", {"rows": []}, 404, "'other'"),
        ("city/recommend", {"user": "u3", "hour": 24}, 422, "hour"),
        ("city/recommend", {"user": "u3", "hour": 1, "k": 1001}, 422, "k: "),
        (
            "city/recommend",
            {"user": "u3", "hour": 1, "near": [float("nan"), 0], "within_km": 1},
            422,
            "near",
        ),
        ("city/recommend", {"user": "u3", "hour": 1, "alow": []}, 422, "alow"),
        ("city/recommend", {"user": "u3", "hour": 1, "allow": "places.csv"}, 422, "allow"),
        ("city/recommend", {"user": "u3", "here": [95, 0]}, 422, "here"),
        ("city/recommend", {"user": "u3", "category": "Barr"}, 422, "'Bar'"),
        ("city/recommend", {"user": "u3", "recent": "checkins.csv"}, 422, "recent"),
        ("city/recommend", {"user": "u3", "recent": ["p1"] * 201}, 422, "recent"),
        (
            "city/recommend",
            {"queries": [{"user": "u3", "hour": 1}], "here": [40, -74]},
            422,
            "drop here",
        ),
        ("city/recommend", {"queries": "queries.csv"}, 422, "queries"),
        ("city/recommend", {"queries": [{"user": "u3", "hour": 1}] * 11, "k": 1000}, 422, "limit"),
    ],
)
def test_a_bad_request_names_its_field(server, route, body, status, named):
    response = server.client.post(f"/models/{route}", content=json.dumps(body), headers=JSON)
    assert (response.status_code, named in response.json()["detail"]) == (status, True), (
        response.text
    )


def test_bodies_that_are_not_usable_json(server):
    def status(content, headers=JSON):
        return server.client.post(
            "/models/ads/predict", content=content, headers=headers
        ).status_code

    assert status(b"{rows") == 422
    assert status(b"[" * 100_000) == status(b'{"rows": "\xff"}') == 422
    assert status(b'{"rows": []}', {"content-type": "text/plain"}) == 415
    assert status(b" " * (MAX_BODY_BYTES + 1)) == status(b" " * 2**20 for _ in range(5)) == 413


def test_metrics_count_requests_by_route_and_model(server):
    server.post("ads/predict", rows=[ROW])
    server.post("nobody/predict", 404, rows=[])
    text = server.client.get("/metrics").text
    assert 'factorloom_request_seconds_count{model="ads",route="predict",status="200"}' in text
    assert "nobody" not in text


def test_the_metrics_of_several_models_are_one_family(server):
    server.post("ads/predict", rows=[ROW])
    server.post("sparse/predict", rows=[{"features": "0:1:1"}])
    families = list(text_string_to_metric_families(server.client.get("/metrics").text))
    (predictions,) = [family for family in families if family.name == "factorloom_prediction"]
    assert {sample.labels["model"] for sample in predictions.samples} == {"ads", "sparse"}


def test_a_warning_goes_to_the_caller_each_time_and_not_to_the_log(server):
    for model, query in (
        ("city", {"allow": ["p1", "nowhere"]}),
        ("shop", {"allow": ["i1", "nowhere"]}),
    ):
        for _ in range(2):
            (warning,) = server.post(f"{model}/recommend", user="u3", **query)["warnings"]
            assert "'nowhere'" in warning
    assert "warnings" not in server.post("city/recommend", user="u3")
    assert "nowhere" not in server.log.read_text()


def test_without_a_token_only_local_names_are_answered(server):
    for host, status in (("rebound.example", 403), ("localhost:1", 200), ("[::1]:8000", 200)):
        assert server.client.get("/models", headers={"host": host}).status_code == status


def test_a_token_guards_all_but_the_page_and_health(serve, models):
    client = serve(models / "ads.safetensors", token="sesame").client
    assert [client.get(path).status_code for path in ("/", "/health", "/models", "/metrics")] == [
        200,
        200,
        401,
        401,
    ]
    for header, status in (("Bearer sesame", 200), ("Bearer sesam", 401), ("sesame", 401)):
        assert client.get("/models", headers={"authorization": header}).status_code == status


def test_it_refuses_to_start_unsafely_or_in_vain(cli, models, monkeypatch):
    model = models / "ads.safetensors"
    monkeypatch.delenv("FACTORLOOM_TOKEN", raising=False)
    assert "FACTORLOOM_TOKEN" in cli("serve", model, "--host", "0.0.0.0", status=2).err
    assert "different" in cli("serve", model, model, "--port", 0, status=2).err
    assert "not a model" in cli("serve", models / "rows.ffm", "--port", 0, status=2).err
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert (
            "cannot listen" in cli("serve", model, "--port", taken.getsockname()[1], status=2).err
        )


def test_a_replaced_file_is_taken_up_and_a_damaged_one_is_not(serve, models, tmp_path):
    path = Path(shutil.copy(models / "ads.safetensors", tmp_path))
    server, other = serve(path), fl.FMClassifier(2).fit(ROWS.drop("clicked"), ROWS["clicked"])

    def answers_until(logged):
        answers, deadline = set(), time.monotonic() + 120
        while logged not in server.log.read_text():
            assert time.monotonic() < deadline
            with ThreadPoolExecutor(4) as pool:
                answers.update(
                    pool.map(
                        lambda _: server.post("ads/predict", rows=[ROW])["predictions"][0], range(8)
                    )
                )
        return answers | set(server.post("ads/predict", rows=[ROW])["predictions"])

    old, new = fl.load(path).predict_row(ROW), other.predict_row(ROW)
    path.write_bytes(path.read_bytes()[:-100])
    assert answers_until("Kept the old ads") == {old}
    other.save(path)
    assert {new} <= answers_until("Took up the new ads") <= {old, new}


@pytest.mark.slow
def test_generated_requests_find_no_server_error(server, tmp_path):
    for name in ("ads", "city"):
        (tmp_path / "schemathesis.toml").write_text(f'[parameters]\n"path.name" = "{name}"\n')
        options = [
            "--checks",
            "not_a_server_error,response_schema_conformance",
            "--seed",
            "1",
            "--max-examples",
            "25",
        ]
        command = [
            Path(sys.executable).with_name("schemathesis"),
            "run",
            f"{server.address}/openapi.json",
            *options,
        ]
        run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert run.returncode == 0, run.stdout[-6000:]
    text = server.client.get("/metrics").text
    assert 'status="5' not in text
    assert 'model="city",route="visited",status="200"' in text


def test_health_the_schema_and_versions(server, models, cli):
    assert (server.client.head("/health").status_code, server.client.head("/health").content) == (
        200,
        b"",
    )
    schema = server.client.get("/openapi.json").json()
    assert schema["components"]["securitySchemes"] == {
        "bearer": {"type": "http", "scheme": "bearer"}
    }
    for body in ("RecommendItems", "RecommendPlaces"):
        assert body in json.dumps(schema["paths"]["/models/{name}/recommend"])
        assert "include_seen" in schema["components"]["schemas"][body]["properties"]
    for route, body in (
        ("ads/predict", {"rows": [ROW]}),
        ("city/recommend", {"user": "u3"}),
        ("shop/similar", {"item": "i7"}),
    ):
        about = cli("info", models / f"{route.partition('/')[0]}.safetensors", "--json").json
        assert server.post(route, **body)["version"] == about["version"]


def test_a_slow_client_holds_up_nobody(server):
    with socket.create_connection(("127.0.0.1", server.client.base_url.port)) as slow:
        slow.sendall(
            b"POST /models/ads/predict HTTP/1.1\r\nHost: localhost\r\n"
            b"Content-Type: application/json\r\nContent-Length: 12\r\n\r\n{"
        )
        assert len(server.post("ads/predict", rows=[ROW])["predictions"]) == 1
        slow.sendall(b'"rows": []}')
        assert slow.recv(12) == b"HTTP/1.1 200"
