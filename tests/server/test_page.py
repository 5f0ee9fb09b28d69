"""The served page, in a real browser. The models are of simulated data."""

import base64
import contextlib
import http.server
import json
import shlex
import threading
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

expect.set_options(timeout=30_000)
PIXEL = base64.b64decode("R0lGODlhAQABAAAAACwAAAAAAQABAAACAkQBADs=")
DRESSES = [{}, {"width": 360, "color_scheme": "dark"}]


@pytest.fixture
def visit(browse, server):
    def open_view(at=server, dress=None, **view):
        tab = browse(f"{at.address}/#{urlencode(view)}", **dress or {})
        tab.page.on("dialog", lambda dialog: tab.errors.append(f"a script ran: {dialog.message}"))
        settle(tab.page)
        return tab

    return open_view


def settle(page):
    expect(page.locator("body")).to_have_attribute("aria-busy", "false")


def enter(page, label, text):
    page.get_by_label(label, exact=True).fill(text)
    page.keyboard.press("Enter")
    settle(page)


def assert_clean(tab, server):
    assert [error for error in tab.errors if "status of 422" not in error] == []
    assert all(request.startswith(server.address) for request in tab.requests)
    assert tab.page.locator("img").count() == 0 and not tab.overflows()


def expect_places(page, server, route="city/recommend", **query):
    places = server.post(route, **query)["places"]
    expect(page.locator("#listed b")).to_have_text([place["name"] for place in places])
    if query.get("explain"):
        expect(page.locator("#listed .reason")).to_have_text([place["reason"] for place in places])
    settle(page)
    return places


def pin_centres(page):
    boxes = [pin.bounding_box() for pin in page.locator(".pin > span").all()]
    return [complex(box["x"] + 12, box["y"] + 12) for box in boxes]


@pytest.mark.parametrize("dress", DRESSES)
def test_a_row_is_tried_explained_varied_and_kept_in_the_address(visit, server, markup, dress):
    tab = visit(dress=dress)
    page, row = (
        tab.page,
        server.client.get("/models/ads").json()["example"]["rows"][0] | {"country": "UK"},
    )
    expect(page.get_by_label("country", exact=True)).to_have_value(markup)
    enter(page, "country", "UK")
    page.reload()
    (explained,) = server.post("ads/explain", rows=[row], top=10, by_field=True)["rows"]
    settle(page)
    assert float(page.locator("#prediction").inner_text()[:-1]) == pytest.approx(
        100 * explained["prediction"], rel=0.006
    )
    expect(page.locator("#base-rate")).to_contain_text("base rate of")
    expect(page.locator("#by-field th")).to_have_text(
        [term["term"] for term in explained["terms"][1:]]
    )
    expect(page.locator("#by-pair th").first).to_contain_text(" × ")
    expect(page.locator("#what-if tr", has_text="UK (now)")).to_contain_text(
        page.locator("#prediction").inner_text()
    )
    assert (
        json.loads(shlex.split(page.locator("#request").text_content())[-1])["rows"][0]["country"]
        == "UK"
    )
    assert (
        page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(16, 21, 29)"
    ) == bool(dress)
    assert_clean(tab, server)


def test_a_bad_value_is_named_and_an_unknown_one_noticed(visit, server):
    tab = visit()
    page = tab.page
    enter(page, "price", "abc")
    expect(page.locator("#problem")).to_contain_text(
        "'abc' in column 'price' is not a finite number."
    )
    expect(page.get_by_label("price", exact=True)).to_have_attribute("aria-invalid", "true")
    expect(page.locator("#prediction")).to_be_empty()
    enter(page, "price", "5")
    enter(page, "country", "Atlantis")
    expect(page.locator("#unseen")).to_contain_text("does not know this value of country")
    expect(page.locator("#problem")).to_be_hidden()
    assert_clean(tab, server)


def test_pasted_candidates_are_ranked(visit, server):
    page, context = visit().page, server.client.get("/models/ads").json()["example"]["rows"][0]
    candidates = [{"country": "UK", "price": "3"}, {"country": 'a, "b"', "price": "90"}]
    best = server.post(
        "ads/rank",
        context={name: context[name] for name in context.keys() - candidates[0]},
        candidates=candidates,
    )
    expected = [
        f"{each['rank']}. {', '.join(candidates[each['candidate']].values())}"
        for each in best["candidates"]
    ]
    for text in ('country,price\nUK,3\n"a, ""b""",90\n', 'country\tprice\nUK\t3\na, "b"\t90'):
        page.get_by_label("Rank candidates").fill(text)
        page.get_by_role("button", name="Rank").click()
        settle(page)
        expect(page.locator("#ranked th")).to_have_text(expected)
    page.get_by_label("Rank candidates").fill("country,price\nUK")
    page.get_by_role("button", name="Rank").click()
    expect(page.locator("#ranking-problem")).to_contain_text("Line 2 has 1 cells")
    expect(page.locator("#ranked tr")).to_have_count(0)


@pytest.mark.parametrize(
    ("first", "second", "answer"), [("ads", "sparse", "#by-field"), ("city", "town", "#listed")]
)
def test_a_late_answer_never_replaces_a_newer_one(visit, first, second, answer):
    page, held = visit(model=second).page, []
    expected = page.locator(answer).inner_text()
    page.route(f"**/models/{first}/*", lambda route: held.append(route))
    with page.expect_request(f"**/models/{first}/*"):
        page.locator("#model").select_option(first)
    expect(page.locator(answer)).to_be_empty()
    page.locator("#model").select_option(second)
    settle(page)
    for route in held:
        with contextlib.suppress(Exception):  # The page may have given it up.
            route.continue_()
    page.wait_for_timeout(300)
    assert held and page.locator(answer).inner_text() == expected


@pytest.mark.parametrize("dress", DRESSES)
def test_the_choices_make_the_list_and_the_map_frames_it(visit, server, markup, dress):
    tab = visit(model="city", dress=dress)
    page = tab.page
    enter(page, "User", "u3")
    for hour in (3, 8):
        page.get_by_role("slider").fill(str(hour))
        expect_places(page, server, user="u3", hour=hour, explain=True)
        box, centres = page.locator("#map").bounding_box(), pin_centres(page)
        assert len(centres) == 10
        assert all(
            0 < spot.real - box["x"] < box["width"] and 0 < spot.imag - box["y"] < box["height"]
            for spot in centres
        )
    for label, value in (("Show", "next"), ("Day", "Saturday"), ("Category", "Bar")):
        page.get_by_label(label).select_option(value)
    query = {
        "user": "u3",
        "hour": 8,
        "weekday": "Saturday",
        "category": "Bar",
        "include_visited": True,
        "explain": True,
    }
    expect_places(page, server, **query)
    page.reload()
    expect_places(page, server, **query)
    enter(page, "User", markup)
    expect(page.locator("#remark")).to_contain_text(f"has not seen {markup}")
    page.get_by_label("User", exact=True).fill("")
    expect(page.locator("#listed li, .pin")).to_have_count(0)
    assert_clean(tab, server)


@pytest.mark.parametrize("by", ["mouse", "keyboard"])
def test_the_map_sets_the_position(visit, server, by):
    page = visit(model="city", user="u3").page
    with page.expect_request("**/recommend") as sent:
        page.locator("#map").click(position={"x": 100, "y": 20}) if by == "mouse" else page.locator(
            "#map"
        ).press("Enter")
    here = sent.value.post_data_json["here"]
    assert here == pytest.approx([40.72, -73.99], abs=0.3)
    page.get_by_label("Within").select_option("10")
    expect_places(
        page, server, user="u3", hour=19, here=here, near=here, within_km=10, explain=True
    )
    page.get_by_role("button", name="Clear position").click()
    expect_places(page, server, user="u3", hour=19, explain=True)


def test_the_map_zooms_and_every_place_can_be_picked(visit, server):
    page = visit(model="city", similar="p0", dress={"has_touch": True}).page
    places, scale = (
        expect_places(page, server, "city/similar", place="p0"),
        page.locator(".leaflet-control-scale-line"),
    )
    box, centres = page.locator("#map").bounding_box(), pin_centres(page)
    assert len({(place["lat"], place["lon"]) for place in places}) < len(places)
    assert min(abs(one - other) for at, one in enumerate(centres) for other in centres[:at]) > 24
    before, x, y = scale.inner_text(), box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.move(x, y)
    page.mouse.wheel(0, 600)
    expect(scale).not_to_have_text(before)
    before, touch = scale.inner_text(), page.context.new_cdp_session(page)
    for kind, reach in (("touchStart", 30), ("touchMove", 90), ("touchMove", 200), ("touchEnd", 0)):
        touch.send(
            "Input.dispatchTouchEvent",
            {
                "type": kind,
                "touchPoints": [{"x": x + side * reach, "y": y} for side in (-1, 1) if reach],
            },
        )
    expect(scale).not_to_have_text(before)
    page.reload()
    page.locator(".pin > span").nth(4).click()
    expect_places(page, server, "city/similar", place=places[4]["place"])
    page.go_back()
    expect_places(page, server, "city/similar", place="p0")


def test_the_list_is_worked_by_keyboard(visit, server):
    page = visit(model="city", user="u3").page
    places = expect_places(page, server, user="u3", hour=19)
    page.locator("#listed button").first.focus()
    page.keyboard.press("Tab")
    expect(page.locator(".pin.lit")).to_have_text("2")
    page.keyboard.press("Enter")
    expect_places(page, server, "city/similar", place=places[1]["place"])
    expect(page.locator("#listed button").first).to_be_focused()


@pytest.mark.parametrize("dress", DRESSES)
def test_items_for_a_user_a_history_and_an_item(visit, server, dress):
    tab = visit(model="shop", dress=dress)
    page = tab.page

    def expect_items(route, **query):
        items = server.post(f"shop/{route}", **query)["items"]
        expect(page.locator("#item-list b")).to_have_text([item["name"] for item in items])
        return items

    enter(page, "Items for", "u7")
    expect_items("recommend", user="u7")
    enter(page, "Or a new user who liked", "i7, i19, nothing like it")
    items = expect_items("recommend", history=["i7", "i19"], explain=True)
    expect(page.locator("#item-list .reason")).to_have_text([item["reason"] for item in items])
    expect(page.locator("#history")).to_contain_text("nothing like it (no such item)")
    page.locator("#item-list button").first.click()
    expect_items("similar", item=items[0]["item"])
    assert_clean(tab, server)


def test_a_refusal_is_a_sentence(visit):
    for view, words in (
        ({"model": "city", "hour": 99}, "hour"),
        ({"model": "gone"}, "no model 'gone'"),
    ):
        text = visit(**view).page.locator("#problem-text").inner_text()
        assert text.startswith("The server refused this: ") and words in text and "{" not in text


@pytest.fixture
def tiles():
    asked = []

    class Tiles(http.server.BaseHTTPRequestHandler):
        status = 200

        def do_GET(self):
            asked.append(self.path)
            self.send_response(self.status)
            self.send_header("Cache-Control", "no-store")
            self.end_headers()
            self.wfile.write(PIXEL if self.status == 200 else b"")

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Tiles) as mock:
        threading.Thread(target=mock.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{mock.server_port}/{{z}}/{{x}}/{{y}}.png", asked, Tiles
        mock.shutdown()


@pytest.mark.slow
def test_the_token_the_tiles_and_a_server_that_hangs_or_stops(visit, serve, models, tiles):
    template, asked, handler = tiles
    server = serve(models / "town.safetensors", "--tiles", template, token="sesame")
    page = visit(server).page
    problem, listed = page.locator("#problem"), page.locator("#listed li")
    enter(page, "Bearer token", "wrong")
    expect(problem).to_contain_text("That token was not accepted")
    enter(page, "Bearer token", "sesame")
    expect(listed).to_have_count(10)
    assert not asked and "sesame" not in page.url

    page.get_by_label("Map tiles").check()
    expect(page.locator(".leaflet-tile-loaded").first).to_be_visible()
    expect(page.locator("#tiles-problem")).to_be_empty()
    page.get_by_label("Map tiles").uncheck()
    handler.status = 503
    page.get_by_role("button", name="Zoom in").click()
    page.get_by_label("Map tiles").check()
    expect(page.locator("#tiles-problem")).to_contain_text("could not be loaded")

    (worker,) = server.workers()
    worker.suspend()
    try:
        page.get_by_role("slider").fill("3")
        expect(problem).to_contain_text("did not answer")
        expect(listed).to_have_count(0)
    finally:
        worker.resume()
    page.get_by_role("button", name="Try again").click()
    expect(listed).to_have_count(10)
    server.process.terminate()
    server.process.wait()
    page.get_by_role("slider").fill("4")
    expect(problem).to_contain_text("cannot be reached")
    expect(page.locator("#listed li, .pin")).to_have_count(0)
