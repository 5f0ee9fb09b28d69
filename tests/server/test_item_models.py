import polars as pl
import pytest
from playwright.sync_api import expect

import factorloom as fl
from factorloom._simulate.items import simulate_shop


@pytest.fixture
def shop(serve, tmp_path, markup):
    events, items, users = simulate_shop(2000, 100, 120)
    model = fl.ItemRecommender(context="device", epochs=2, tune=False, threads=1)
    model.fit(events, items.with_columns(name=pl.col("name") + markup), users).save(tmp_path / "shop.safetensors")
    return model, serve(tmp_path / "shop.safetensors")


@pytest.mark.slow
def test_the_routes_give_pythons_lists_and_name_a_bad_field(shop):
    model, server = shop
    bodies = [
        {"user": "u7", "context": {"device": "phone"}, "k": 3, "explain": True},
        {"history": ["i7", "i19"], "features": {"club": "yoga"}, "exclude": ["i31"]},
        {"user": "nobody", "allow": ["i1", "i2"]},
    ]
    for body in bodies:
        assert server.post("shop/recommend", **body)["items"] == model.recommend(**body).to_dicts()
    queries = [{"user": "u1", "device": "phone"}, {"user": 5, "device": None}]
    assert server.post("shop/recommend", queries=queries)["items"] == model.recommend_batch(queries).to_dicts()
    assert server.post("shop/similar", item="i7")["items"] == model.similar_items("i7").to_dicts()
    refused = {
        "hour": {"user": "u7", "hour": 3},
        "colour": {"user": "u7", "context": {"colour": "red"}},
        "drop user": {"user": "u7", "queries": queries},
        "limit": {"queries": queries * 6, "k": 1000},
        "no column for the user": {"queries": [{"device": "phone"}]},
    }
    for words, body in refused.items():
        assert words in server.post("shop/recommend", 422, **body)["detail"]
    server.post("shop/predict", 404, rows=[])


@pytest.mark.slow
def test_the_page_lists_a_users_items_as_text(shop, browse):
    model, server = shop
    tab = browse(f"{server.address}/")
    expect(tab.page.locator("#item-list b")).to_have_count(10)
    tab.page.locator("#item-user").fill("u7")
    tab.page.keyboard.press("Enter")
    expect(tab.page.locator("#item-list b")).to_have_text(model.recommend("u7")["name"].to_list())
    assert tab.errors == [] and tab.page.locator("img").count() == 0
