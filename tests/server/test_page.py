import json
import shlex

import pytest
from playwright.sync_api import expect

expect.set_options(timeout=30_000)


def open_model(browse, server, name, **size):
    tab = browse(f"{server.address}/", **size)
    tab.page.on("dialog", lambda dialog: tab.errors.append(f"a script ran: {dialog.message}"))
    expect(tab.page.locator("#fields tr").first).to_be_visible()
    tab.page.get_by_label("Model").select_option(name)
    return tab


def assert_clean(tab, server):
    assert tab.errors == []
    assert all(request.startswith(server.address) for request in tab.requests)
    assert tab.page.locator("img").count() == 0
    assert not tab.overflows()


def expect_list(page, server, **query):
    places = server.post("city/recommend", explain=True, **query)["places"]
    expect(page.locator("#listed b")).to_have_text([place["name"] for place in places])
    expect(page.locator("#listed li > small")).to_have_text([place["reason"] for place in places])
    expect(page.locator("#map .listed")).to_have_count(len(places))


@pytest.mark.parametrize("width", [1280, 360])
def test_a_user_and_an_hour_choose_the_places(browse, server, markup, width):
    tab = open_model(browse, server, "city", width=width)
    page = tab.page
    expect(page.locator("#listed li")).to_have_count(10)
    page.get_by_label("User").fill("u3")
    page.keyboard.press("Enter")
    expect_list(page, server, user="u3", hour=19)
    page.get_by_role("slider").press("Home")
    for _ in range(8):
        page.keyboard.press("ArrowRight")
    expect(page.locator("#remark")).to_have_text("For u3 at 08:00.")
    expect_list(page, server, user="u3", hour=8)
    expect(page.locator("#map .past")).to_have_count(
        len(server.client.get("/models/city/visited?user=u3").json()["places"])
    )
    assert markup in page.locator("#listed b").all_inner_texts()
    page.get_by_label("User").fill(markup)
    page.keyboard.press("Enter")
    expect(page.locator("#remark")).to_contain_text(f"has not seen {markup}")
    assert_clean(tab, server)


@pytest.mark.parametrize("by", ["mouse", "keyboard"])
def test_the_map_picks_a_point_to_look_near(browse, server, by):
    tab = open_model(browse, server, "city")
    page = tab.page
    expect(page.locator("#listed li")).to_have_count(10)
    best = server.post("city/recommend", user=page.get_by_label("User").input_value(), hour=19)["places"][0]
    with page.expect_request("**/recommend") as sent:
        page.locator("#map .listed").last.click() if by == "mouse" else page.locator("#map").press("Enter")
    query = sent.value.post_data_json
    assert query["near"] == pytest.approx([best["lat"], best["lon"]], abs=3e-4 if by == "mouse" else 0.05)
    del query["explain"]
    expect(page.locator("#remark")).not_to_have_text(f"For {query['user']} at 19:00.")
    expect_list(page, server, **query)
    page.get_by_role("button", name="Anywhere").click()
    expect_list(page, server, user=query["user"], hour=19)
    assert_clean(tab, server)


def test_tiles_are_fetched_only_when_turned_on(browse, server):
    tab = open_model(browse, server, "city")
    tab.page.route("https://tile.openstreetmap.org/**", lambda route: route.fulfill(body=b""))  # Answered here.
    expect(tab.page.locator("#listed li")).to_have_count(10)
    assert_clean(tab, server)
    with tab.page.expect_request("https://tile.openstreetmap.org/**"):
        tab.page.get_by_label("Map tiles").check()
    expect(tab.page.locator("#credit")).to_be_visible()


@pytest.mark.parametrize("width", [1280, 360])
def test_a_click_model_shows_its_fields_crosses_and_a_working_request(browse, server, markup, width):
    tab = open_model(browse, server, "ads", width=width)
    page, details = tab.page, server.client.get("/models/ads").json()
    expect(page.locator("#fields tr")).to_have_count(8)
    expect(page.locator("#crosses td:first-child")).to_have_text([each["cross"] for each in details["crosses"]])
    expect(page.locator("#figures")).to_contain_text(f"{details['valid_log_loss']:.4f}")
    body = json.loads(shlex.split(page.locator("#request").inner_text())[-1])
    assert body["rows"][0]["country"] == markup
    page.get_by_role("button", name="Send it").click()
    expect(page.locator("#answer")).to_contain_text(str(server.post("ads/predict", **body)["predictions"][0])[:8])
    assert_clean(tab, server)


def test_the_page_asks_for_the_token(browse, serve, models):
    page = browse(serve(models / "ads.safetensors", token="sesame").address).page
    page.get_by_label("Bearer token").fill("sesame")
    page.keyboard.press("Enter")
    expect(page.locator("#request")).to_contain_text("$FACTORLOOM_TOKEN")
    expect(page.locator("#problem")).to_be_hidden()
