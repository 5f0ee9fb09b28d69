"""The served page, in a real browser. The models are of simulated data."""

import base64
import contextlib
import http.server
import json
import shlex
import threading
from urllib.parse import urlencode

import polars as pl
import pytest
from playwright.sync_api import expect
from scipy.special import expit

import factorloom as fl
from factorloom._simulate.clicks import simulate_ads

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


def assert_steps_add_up(page, prediction):
    start, *steps, end = (
        float(text.replace("−", "-"))
        for text in page.locator("#by-field .number").all_inner_texts()
    )
    assert start + sum(steps) == pytest.approx(end, abs=0.005 * (len(steps) + 2))
    assert expit(end) == pytest.approx(prediction, rel=0.01)


def rank(page, text):
    page.get_by_label("Rank candidates").evaluate("(box, text) => { box.value = text; }", text)
    page.get_by_role("button", name="Rank").click()
    settle(page)
    return page.locator("#ranked th").all_inner_texts()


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
    labels = page.locator("#by-field th").all_inner_texts()
    assert labels[2:-1] == [term["term"] for term in explained["terms"][1:]]
    assert_steps_add_up(page, explained["prediction"])
    expect(page.locator("#accuracy")).to_contain_text("for always predicting the base rate")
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


@pytest.mark.parametrize(
    "text",
    [
        'country,price\nUK,3\n"a, ""b""",90\n',
        'country\tprice\nUK\t3\na, "b"\t90',
        "ad_type;price\nLink;34,490\n\nLink;12,50\nlink;2,5\nLink;900\n",
    ],
)
def test_pasted_candidates_are_ranked_as_the_command_ranks_them(
    visit, server, models, cli, tmp_path, text
):
    page, row = visit().page, server.client.get("/models/ads").json()["example"]["rows"][0]
    (tmp_path / "candidates.csv").write_text(text)
    context = {name: value for name, value in row.items() if name not in text}
    pl.DataFrame([context]).write_csv(tmp_path / "context.csv")
    files = (models / "ads.safetensors", tmp_path / "context.csv", tmp_path / "candidates.csv")
    ranked = pl.read_csv(
        cli("click", "rank", *files, "--keep", "price").out.encode(), infer_schema=False
    )
    assert [line.rpartition(" · ")[2] for line in rank(page, text)] == ranked["price"].to_list()
    shown = [
        float(figure[:-1]) / 100 for figure in page.locator("#ranked .number").all_inner_texts()
    ]
    assert shown == pytest.approx(ranked["prediction"].cast(float).to_list(), rel=0.006)


def test_typed_and_pasted_text_is_refused_or_noticed_and_never_misread(visit):
    page = visit().page
    predictions = []
    for price in ("34.49", "34,49"):
        enter(page, "price", price)
        predictions.append(page.locator("#prediction").inner_text())
    assert predictions[0] == predictions[1] != ""
    enter(page, "price", "34,490")
    expect(page.locator("#problem")).to_contain_text("decimal comma or thousands")
    enter(page, "price", "5")
    for text, place, words in (
        ("country,prise\nUK,3\nUSA,4", "problem", "no column 'prise'; is it 'price'?"),
        ("country,price\nUK,3\n\nUK,x", "problem", "line 4: 'x' in column 'price'"),
        ("price\n" + "1\n" * 10_001, "problem", "more than 10,000 candidates"),
        ("price\n" + "1\n" * 30, "note", "The best 20 of 30."),
        ("country,price\nAtlantis,3\nUK,4", "note", "values of 'country' count as rare ones: 1"),
        ("country;price\nUK;3,5\nUK;4", "note", "commas in numbers as decimal marks"),
    ):
        assert bool(rank(page, text)) == (place == "note")
        expect(page.locator(f"#ranking-{place}")).to_contain_text(words)
    page = visit(model="sparse").page
    enter(page, "features", "0:1:1 1:999:1")
    expect(page.locator("#unseen")).to_contain_text("does not know some of these features")


@pytest.mark.slow
def test_a_replaced_model_is_described_anew_and_an_address_keeps_its_row(
    visit, serve, tmp_path, until
):
    ads = simulate_ads(3000).with_columns(
        *(pl.int_range(3000).mod(number + 2).alias(f"c{number}") for number in range(31)),
        note=pl.format("the {} {} of row {}", "product", "device", pl.int_range(3000)),
        day=pl.date(2024, 5, 1 + pl.int_range(3000) % 28),
    )
    path = tmp_path / "ads.safetensors"
    fl.FMClassifier(2, label="clicked", epochs=2).fit(ads).save(path)
    server = serve(path)
    page = visit(server).page
    expect(page.locator("#inputs")).to_contain_text("a date and time")
    page.locator("#inputs input").last.focus()
    page.get_by_role("button", name="Predict").click()
    expect(page.locator("#prediction")).to_be_in_viewport()
    address, country = page.url, page.get_by_label("country", exact=True).input_value()

    classes = ads.with_columns(pl.col("country").replace(country, "Peru"), clicked="ad_type")
    fl.FMClassifier(2, label="clicked", ignore=["ad_type"], epochs=2).fit(classes).save(path)
    until(lambda: "classes" in server.client.get("/models/ads").json())
    page.get_by_role("button", name="Predict").click()
    expect(page.locator("#about")).to_contain_text("likeliest class of clicked")
    expect(page.locator("#classes tr")).to_have_count(ads["ad_type"].n_unique())
    assert_steps_add_up(page, float(page.locator("#classes .number").first.inner_text()[:-1]) / 100)
    page.goto(address)
    page.reload()
    expect(page.get_by_label("country", exact=True)).to_have_value(country)
    expect(page.locator("#unseen")).to_contain_text("country")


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
    for name, value in (("list", "next"), ("day", "Saturday"), ("category", "Bar")):
        page.locator(f"#{name}").select_option(value)
    query = {
        "user": "u3",
        "hour": 8,
        "weekday": "Saturday",
        "where": "category=Bar",
        "include_seen": True,
        "explain": True,
    }
    expect_places(page, server, **query)
    page.reload()
    expect_places(page, server, **query)
    page.get_by_role("slider").press("ArrowRight")
    expect_places(page, server, **query | {"hour": 9})
    page.go_back()
    expect_places(page, server, **query)
    enter(page, "User", markup)
    expect(page.locator("#remark")).to_contain_text(f"has not seen {markup}")
    enter(page, "User", "")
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
    zoomed = scale.inner_text()
    page.reload()
    settle(page)
    page.locator("#listed button").last.hover()
    expect(scale).to_have_text(zoomed)
    page.goto(page.url.replace("map=", "old="))
    settle(page)
    expect(page.locator("#map .about")).to_have_count(1)
    assert (
        page.locator("#map .tie").count()
        >= len(places) - len({(one["lat"], one["lon"]) for one in places})
        > 0
    )
    page.locator(".pin > span").nth(4).tap()
    expect_places(page, server, "city/similar", place=places[4]["place"])
    page.go_back()
    expect_places(page, server, "city/similar", place="p0")


def test_the_list_is_worked_by_keyboard(visit, server):
    page = visit(model="city", user="u3").page
    places = expect_places(page, server, user="u3", hour=19)
    page.get_by_role("slider").focus()
    for _ in ("category", "rules", "the first place", "the second"):
        page.keyboard.press("Tab")
    expect(page.locator(".pin.lit")).to_have_text("2")
    page.keyboard.press("Enter")
    expect_places(page, server, "city/similar", place=places[1]["place"])
    expect(page.locator("#listed button").first).to_be_focused()
    page.get_by_role("button", name="Back to the list").press("Enter")
    expect_places(page, server, user="u3", hour=19)
    expect(page.locator("#listed button").first).to_be_focused()
    assert page.locator("#map path:not([tabindex='-1']).leaflet-interactive").count() == 0


@pytest.mark.parametrize("by", ["mouse", "finger"])
def test_a_double_click_only_zooms(visit, by):
    page = visit(model="city", dress={"has_touch": by == "finger"}).page
    scale = page.locator(".leaflet-control-scale-line")
    before, box = scale.inner_text(), page.locator("#map").bounding_box()
    if by == "mouse":
        page.mouse.dblclick(box["x"] + 100, box["y"] + 20)
    else:
        for _ in range(2):
            page.touchscreen.tap(box["x"] + 100, box["y"] + 20)
    expect(scale).not_to_have_text(before)
    page.wait_for_timeout(600)
    assert "here=" not in page.url


def test_only_what_a_model_uses_is_offered_or_claimed(visit, server):
    assert server.client.get("/models/city").json()["uses"] == ["hour", "weekday", "here", "recent"]
    page = visit(model="town", user="u3", day="Sunday", here="40.72,-73.99", recent="p1").page
    expect(page.locator("#remark")).to_have_text("For u3 at 19:00.")
    for hidden in ("day", "add"):
        expect(page.locator(f"#{hidden}")).to_be_hidden()
    expect(page.locator(".legend")).to_contain_text("centre of the search")


def expect_items(page, server, route="shop/recommend", **query):
    items = server.post(route, **query)["items"]
    expect(page.locator("#listed b")).to_have_text([item["name"] for item in items])
    settle(page)
    return items


@pytest.mark.parametrize("dress", DRESSES)
def test_each_list_of_items_is_shown_and_back_undoes_each_choice(visit, server, dress):
    tab = visit(model="shop", dress=dress)
    page = tab.page
    enter(page, "User", "u7")
    page.get_by_label("User", exact=True).fill("u8")
    page.get_by_role("option", name="u8", exact=True).click()
    expect_items(page, server, user="u8")
    enter(page, "Add to the session", "i19")
    items = expect_items(page, server, user="u8", recent=["i19"], explain=True)
    expect(page.locator("#listed .reason")).to_have_text([item["reason"] for item in items])
    page.go_back()
    page.go_back()
    expect(page.get_by_label("User", exact=True)).to_have_value("u7")
    expect_items(page, server, user="u7")
    page.locator("#list").select_option("again")
    expect_items(page, server, user="u7", only_seen=True)
    page.locator("#list").select_option(label="Trending")
    items = expect_items(page, server)
    page.locator("#listed button").first.click()
    expect_items(page, server, "shop/similar", item=items[0]["item"])
    expect(page.locator("#list-title")).to_have_text(f"Like {items[0]['name']}")
    page.get_by_role("button", name="together").click()
    expect_items(page, server, "shop/together", item=items[0]["item"])
    assert_clean(tab, server)


def test_rules_are_controls_and_a_list_says_where_it_stops(visit, server):
    page = visit(model="shop", user="u7").page
    page.get_by_role("button", name="Next ten").click()
    expect_items(page, server, user="u7", skip=10)
    expect(page.locator("#extent")).to_have_text("11 to 20 of a longer list.")
    page.get_by_text("Add a rule").click()
    for kind, column, value in (
        ("where", "price", "30"),
        ("boost", "price", "9"),
        ("max_per", "kind", ""),
    ):
        page.get_by_label("Kind of rule").select_option(kind)
        page.get_by_label("Column", exact=True).select_option(column)
        if value:
            page.get_by_label("Value", exact=True).fill(value)
        page.get_by_role("button", name="Add", exact=True).click()
        settle(page)
    rules = {"boost": {"price<9": 2}, "max_per": {"kind": 2}}
    page.reload()
    expect_items(page, server, user="u7", where="price<30", **rules)
    page.get_by_role("button", name="Remove only price<30").click()
    expect_items(page, server, user="u7", **rules)
    page = visit(model="shop", similar="i3", where="price<0").page
    expect(page.locator("#remark")).to_have_text("No item fits these choices.")


def test_a_typed_title_is_that_film_or_a_choice(visit):
    page = visit(model="films").page
    for text, title in (
        ("Alien", "Alien (1979)"),
        ("Godfather, The", "Godfather, The (1972)"),
        ("amelie", "Amélie (2001)"),
    ):
        enter(page, "Look up an item", text)
        expect(page.locator("#list-title")).to_have_text(f"Like {title}")
    enter(page, "Look up an item", "film")
    expect(page.locator(".suggestions:visible")).to_contain_text("choose one. The first 50 of 114.")
    enter(page, "Look up an item", "300")
    expect(page.locator(".suggestions:visible li")).to_have_text(["300 (2007)294", "Film 4300"])
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator("#list-title")).to_have_text("Like 300 (2007)")
    expect(page.get_by_label("Look up an item")).to_be_focused()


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
