import pytest

import factorloom as fl

pytestmark = pytest.mark.slow

FLOORS = {
    ("movielens_small", "warm"): 0.119,
    ("movielens_small", "cold"): 0.112,
    ("citeulike_a", "warm"): 0.285,
    ("citeulike_a", "cold"): 0.319,
}


@pytest.mark.parametrize(("name", "kind"), FLOORS)
def test_the_default_keeps_its_ndcg(real_data, name, kind):
    folder = real_data / "items" / name / kind
    model = fl.ItemRecommender(threads=1)
    model.fit(folder / "train.csv.gz", items=folder.parent / "items.csv.gz")
    allow = folder / "new_items.txt" if kind == "cold" else None
    assert (
        fl.evaluation.evaluate(model, folder / "test.csv.gz", allow=allow).to_dict()["ndcg@10"]
        >= FLOORS[name, kind]
    )
