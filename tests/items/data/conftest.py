import polars as pl
import pytest

from factorloom._recommend.recommender import fitted_of


@pytest.fixture
def likes():
    """The items that a user likes, in the order in which the model holds them."""

    def of(model, user):
        data = fitted_of(model).model.data
        rows, _ = data.log.likes.of(data.users.codes(pl.Series([user])))
        return data.items.ids.gather(rows.indices).to_list()

    return of
