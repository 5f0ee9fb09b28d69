"""Updates that are sent again, or that race with one another and with a save."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest

import factorloom as fl
from factorloom._recommend import recommender
from factorloom.errors import FactorloomWarning

FITTED = pl.DataFrame(
    {
        "user": list("aabbc"),
        "place": list("xyxzy"),
        "time": [f"2024-05-0{day} 10:00" for day in "12345"],
    }
)
LATER = pl.DataFrame(
    {"user": ["a", "new"], "place": ["z", "x"], "time": ["2024-05-07 09:00", "2024-05-07 11:00"]}
)


def undated(frame):
    return frame.drop("time").with_columns(hour=9)


def fit(rows=FITTED):
    return fl.Recommender("popular").fit(fl.read_checkins(rows))


@pytest.mark.parametrize("form", [pl.DataFrame.clone, undated])
def test_a_file_is_taken_once_even_after_its_user_is_forgotten(form, tmp_path):
    form(FITTED).write_csv(tmp_path / "fitted.csv")
    form(LATER).write_csv(tmp_path / "later.csv")
    form(LATER).write_parquet(tmp_path / "later.parquet")
    fit(tmp_path / "fitted.csv").update(tmp_path / "later.csv").forget("new").forget("c").save(
        tmp_path / "model"
    )
    model = fl.load(tmp_path / "model")
    for name in ("later.csv", "later.parquet", "fitted.csv"):
        with pytest.warns(FactorloomWarning, match=f"already taken the rows of .*{name}"):
            model.update(tmp_path / name)
    assert model.describe()["checkins"] == 5
    assert model.users()["user"].to_list() == ["a", "b"]


def test_only_the_new_rows_of_an_overlapping_export_are_taken():
    model = fit().update(LATER[:1])
    with pytest.warns(FactorloomWarning, match="skipped 6 check-in"):
        model.update(pl.concat([LATER, FITTED]))
    assert model.describe()["checkins"] == 7


def test_the_rows_that_a_filter_kept_from_the_fit_can_be_added():
    model = fl.Recommender("popular").fit(fl.read_checkins(FITTED).filter(until="2024-05-03"))
    with pytest.warns(FactorloomWarning, match="skipped 3 check-in"):
        assert model.update(FITTED).describe()["checkins"] == 5


def test_an_undated_event_in_memory_is_new_each_time():
    event = [{"user": "a", "place": "z", "hour": 9}]
    assert fit(undated(FITTED)).update(event).update(event).describe()["checkins"] == 7


def test_an_update_waits_for_a_save_in_progress(tmp_path, monkeypatch):
    model, write = fit(), recommender.save_model
    updater = threading.Thread(target=model.update, args=(LATER,))

    def write_during_an_update(*arguments):
        updater.start()
        updater.join(0.3)
        assert updater.is_alive()
        write(*arguments)

    model.update(LATER[:1].with_columns(user=pl.lit("b")))
    monkeypatch.setattr(recommender, "save_model", write_during_an_update)
    model.save(tmp_path / "model")
    updater.join()
    assert (fl.load(tmp_path / "model").describe()["checkins"], model.describe()["checkins"]) == (
        6,
        8,
    )


@pytest.mark.parametrize("seed", range(3))
def test_interleaved_threads_lose_nothing_and_save_only_whole_updates(seed, tmp_path):
    model, path = fit(), tmp_path / "model"
    pauses = np.random.default_rng(seed).uniform(0, 0.003, (12, 3))

    def work(worker):
        user = f"w{worker}"
        time.sleep(pauses[worker, 0])
        model.update(
            [
                {"user": user, "place": f"{user}-{row}", "time": f"2024-06-01 1{row}:00"}
                for row in range(4)
            ]
        )
        time.sleep(pauses[worker, 1])
        if worker % 3 == 0:
            model.forget(user)
        time.sleep(pauses[worker, 2])
        model.save(path)
        return fl.load(path).users().filter(pl.col("user").str.starts_with("w"))["places"].to_list()

    with ThreadPoolExecutor(4) as pool:
        sizes = [size for saved in pool.map(work, range(12)) for size in saved]
    assert set(sizes) == {4}
    assert set(fl.load(path).users()["user"]) == {"a", "b", "c"} | {
        f"w{worker}" for worker in range(12) if worker % 3
    }


def test_a_batch_whose_rows_were_all_dropped_is_not_taken():
    model = fit()
    for _ in range(2):
        with pytest.warns(FactorloomWarning, match="dated far from"):
            model.update([{"user": "a", "place": "z", "time": "2925-01-01 10:00"}])
