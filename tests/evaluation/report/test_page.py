import numpy as np

from factorloom.evaluation._report.page import Chart, DataTable, Estimate, Page, Plot, Section

AWKWARD = ["</script><b>Joe's</b> & Co", '<a href="x">0007</a>', "{{ 7 * 7 }} &lt; <br>"]


def test_text_stays_text(browse, tmp_path):
    bars = Plot([{"type": "bar", "y": AWKWARD, "x": np.array([1, np.nan, 3]), "orientation": "h"}])
    blocks = [
        Chart(AWKWARD[0], bars),
        DataTable(AWKWARD[1], [{"name": text, "n": 1200} for text in AWKWARD]),
    ]
    Page(*AWKWARD, {"rows": 3}, [Section("Names", blocks), Section("Empty", [])]).write(
        tmp_path / "page.html"
    )
    tab = browse(tmp_path / "page.html")
    assert list(tab.charts()) == AWKWARD[:1]
    assert tab.page.locator(".ytick text").all_text_contents() == AWKWARD
    assert tab.page.locator("td").all_text_contents() == [
        cell for text in AWKWARD for cell in (text, "1,200")
    ]
    assert tab.page.locator("h1").text_content() == AWKWARD[0]
    assert tab.page.locator("h2").all_text_contents() == ["Names"]
    assert tab.errors == tab.requests == []


def test_a_button_shows_its_view(browse, tmp_path):
    views = {
        f"{count} bars": Plot([{"type": "bar", "y": np.arange(count) + 1}]) for count in (2, 5)
    }
    Page("Bars", "", "", {}, [Section("Bars", [Chart("Bars", views)])]).write(
        tmp_path / "page.html"
    )
    tab = browse(tmp_path / "page.html", width=360)
    assert tab.charts() == {"Bars": 2}
    tab.page.get_by_role("button", name="5 bars").click()
    assert tab.charts() == {"Bars": 5}
    assert not tab.overflows()


def test_on_a_phone_every_name_is_whole_and_what_overflows_says_so(browse, tmp_path):
    names = [f"neighbourhood=Upper East Side & {number}" for number in range(40)]
    lying = {"type": "bar", "orientation": "h", "y": names, "x": np.arange(40)}
    standing = {"type": "bar", "x": names, "y": np.arange(40)}
    blocks = [
        Chart("Lying", Plot([lying], {"yaxis": {"type": "category"}})),
        Chart("Standing", Plot([standing], {"xaxis": {"type": "category"}})),
        DataTable("Wide", [{name: Estimate(2e-5, 1e-5, 0.5) for name in names[:6]}]),
    ]
    Page("Names", "", "", {}, [Section("Names", blocks)]).write(tmp_path / "page.html")
    tab = browse(tmp_path / "page.html", width=390, has_touch=True)
    assert tab.charts() == {"Lying": 40, "Standing": 40} and not tab.overflows()
    for ticks in ("[aria-label=Lying] .ytick text", "[aria-label=Standing] .xtick text"):
        assert tab.page.locator(ticks).all_text_contents() == names
    assert tab.page.locator(".more:visible").count() == 2
    assert tab.page.locator(".modebar").count() == 0
    assert tab.page.locator("td").first.text_content() == "0.00002 (0.00001 to 0.5000)"
