"""A store of each format, as a server left it. Every later release must learn from it.

For a simulated shop and a simulated city, the server took one event each of `ann` and `u3` at item
`i1` or place `p1`. It then gave that one the `shelf` of `top`, and deleted `u3`.
"""

import shutil

import pytest

import factorloom as fl
from factorloom._simulate.city import simulate_city
from factorloom._simulate.items import simulate_shop
from tests.saved_models import specimens

pytestmark = pytest.mark.filterwarnings("ignore::factorloom.errors.FactorloomWarning")


def fit_shop(store):
    shop = simulate_shop(200, 24, 36)
    return fl.ItemRecommender(model="ease", tune=False).fit(shop.events, shop.items, store=store)


def fit_city(store):
    city = simulate_city(150, 12, 30)
    checkins = fl.read_checkins(city.checkins, places=city.places)
    return fl.Recommender("popular", min_visitors=1).fit(checkins, store=store)


@pytest.mark.parametrize("path", sorted(specimens.FOLDER.glob("store_*/store.sqlite")))
@pytest.mark.parametrize(
    ("fit", "noun", "first"), [(fit_shop, "item", "i1"), (fit_city, "place", "p1")]
)
def test_a_store_still_gives_its_changes(path, fit, noun, first, tmp_path):
    model = fit(shutil.copy(path, tmp_path))
    assert model.seen_items("ann")[noun].to_list() == [first]
    assert model.recommend("nobody", where=["shelf=top"])[noun].to_list() == [first]
    assert set(fit(None).users()["user"]) - set(model.users()["user"]) == {"u3"}
