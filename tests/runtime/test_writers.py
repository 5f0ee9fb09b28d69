"""Changing a stored model: no change is lost, and the file is private from its first byte."""

import copy
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest

import factorloom as fl
from factorloom._runtime.files import OWNER_ONLY, atomic_write, locked, mode_of
from factorloom._simulate.city import simulate_city
from factorloom._simulate.items import simulate_shop
from factorloom.errors import ConflictError

COMMAND = [sys.executable, "-m", "factorloom"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = os.umask(0o022)
    yield tmp_path
    os.umask(before)


@pytest.fixture(params=["items", "poi"])
def job(request):
    """Saves a small recommender as `model`."""
    if request.param == "items":
        fl.ItemRecommender(model="ease", tune=False).fit(simulate_shop(600, 30, 40).events).save(
            "model"
        )
    else:
        city = simulate_city(600, 30, 40)
        fl.Recommender("popular").fit(fl.read_checkins(city.checkins, places=city.places)).save(
            "model"
        )
    return request.param


def batch_of(job, user):
    """Three events of a new user, at items that the model knows."""
    model = fl.load("model")
    noun = "item" if job == "items" else "place"
    popular = model.recommend("nobody", k=3, **({} if job == "items" else {"hour": 12}))[noun]
    times = [f"2025-06-01 0{hour}:00" for hour in (1, 2, 3)]
    return pl.DataFrame({"user": [user] * 3, noun: popular, "time": times})


def knows(model, job, user):
    return not model.recommend(user, **({} if job == "items" else {"hour": 12}))["fallback"].any()


def assert_all_changes_hold(model, job, added, forgotten):
    assert [user for user in added if not knows(model, job, user)] == []
    assert [user for user in forgotten if knows(model, job, user)] == []


def clicks(seed):
    random = np.random.default_rng(seed)
    site = random.choice([f"site{seed}", "shared"], 200)
    return pl.DataFrame({"site": site, "clicked": (random.random(200) < 0.3).astype(int)})


@pytest.mark.parametrize("seed", range(3))
def test_threads_that_change_and_save_one_model_lose_nothing(job, seed):
    model = fl.load("model")
    added, forgotten = (
        [f"new{number}" for number in range(8)],
        [f"u{number}" for number in range(1, 5)],
    )
    changes = [(model.update, batch_of(job, user)) for user in added] + [
        (model.forget, user) for user in forgotten
    ]

    def change_and_save(position):
        method, argument = changes[position]
        method(argument).save("model")

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(change_and_save, np.random.default_rng(seed).permutation(len(changes))))
    assert_all_changes_hold(fl.load("model"), job, added, forgotten)


def test_writers_that_each_load_the_file_lose_nothing_if_they_retry(job):
    batches = {f"new{number}": batch_of(job, f"new{number}") for number in range(6)}

    def update(batch):
        while True:
            try:
                return fl.load("model").update(batch).save("model")
            except ConflictError:
                continue

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(update, batches.values()))
    assert_all_changes_hold(fl.load("model"), job, batches, [])


@pytest.mark.parametrize("wrote_it", [False, True])
def test_a_stale_model_cannot_bring_a_forgotten_user_back(job, wrote_it):
    stale = fl.load("model")
    if wrote_it:
        stale = copy.deepcopy(stale)
        stale.save("model")
    fl.load("model").forget("u1").save("model")
    with pytest.raises(ConflictError, match="has changed since"):
        stale.save("model")
    assert not knows(fl.load("model"), job, "u1")


def run_at_once(commands):
    """Every command must wait for the lock, so that none can finish before another has begun."""
    with locked("model"):
        processes = [
            subprocess.Popen([*COMMAND, *each], stderr=subprocess.PIPE, text=True)
            for each in commands
        ]
        for process in processes:
            assert "Waiting for another writer" in process.stderr.readline()
    for process in processes:
        errors = process.communicate()[1]
        assert process.returncode == 0, errors


@pytest.mark.slow
def test_commands_that_change_one_file_at_once_lose_nothing(job, folder):
    for user in ("ann", "bob"):
        batch_of(job, user).write_csv(f"{user}.csv")
    updates = [[job, "update", "model", f"{user}.csv", "-o", "model"] for user in ("ann", "bob")]
    run_at_once([*updates, [job, "forget", "model", "--user", "u1", "-o", "model"]])
    assert_all_changes_hold(fl.load("model"), job, ["ann", "bob"], ["u1"])
    assert sorted(path.name for path in folder.iterdir()) == ["ann.csv", "bob.csv", "model"]


@pytest.mark.slow
def test_commands_that_resume_one_click_model_at_once_lose_nothing():
    fl.FMClassifier(model="linear", epochs=1).fit(
        clicks(0).drop("clicked"), clicks(0)["clicked"]
    ).save("model")
    for seed in (1, 2):
        clicks(seed).write_csv(f"{seed}.csv")
    run_at_once(
        [["click", "fit", f"{seed}.csv", "--resume", "model", "-o", "model"] for seed in (1, 2)]
    )
    assert fl.load("model").describe()["rows"] == 600


def test_a_model_with_events_is_private_and_its_successors_keep_its_mode(job, cli, folder):
    assert mode_of("model") == OWNER_ONLY
    (folder / "model").chmod(0o640)
    cli(job, "forget", "model", "--user", "u1", "-o", "model")
    cli(job, "forget", "model", "--user", "u2", "-o", "next")
    fl.load("model").save("copy")
    assert [mode_of(name) for name in ("model", "next", "copy")] == [0o640] * 3


def test_what_is_derived_from_a_click_model_takes_its_mode(cli, folder):
    clicks(0).write_csv("first.csv")
    clicks(1).write_csv("second.csv")
    cli(
        "click",
        "fit",
        "first.csv",
        "--label",
        "clicked",
        "--model",
        "fm",
        "--epochs",
        1,
        "-o",
        "model",
    )
    assert mode_of("model") == 0o644
    (folder / "model").chmod(OWNER_ONLY)
    cli("click", "fit", "second.csv", "--resume", "model", "-o", "next")
    cli("click", "shrink", "model", "-o", "small")
    cli("click", "onnx", "model", "-o", "graph")
    assert [mode_of(name) for name in ("next", "small", "graph")] == [OWNER_ONLY] * 3


def test_a_draft_is_private_until_it_replaces_a_file_whose_mode_it_takes(folder):
    (folder / "model").write_text("old")
    with atomic_write("model") as draft:
        assert mode_of(draft.name) == OWNER_ONLY
    assert mode_of("model") == 0o644


@pytest.mark.skipif(os.geteuid() != 0, reason="only root may give a file away")
def test_a_replaced_file_keeps_its_owner(job, folder):
    os.chown("model", 1234, 5678)
    fl.load("model").forget("u1").save("model")
    assert ((folder / "model").stat().st_uid, (folder / "model").stat().st_gid) == (1234, 5678)


def test_the_next_write_removes_the_draft_of_a_killed_writer_and_no_other(folder):
    program = "import os, sys; from factorloom._runtime.files import atomic_write\n"
    program += "with atomic_write(sys.argv[1]): os.kill(os.getpid(), 9)"
    for name in ("model[1]", "model[1].old"):
        subprocess.run([sys.executable, "-c", program, name], check=False)
    assert len(list(folder.glob(".*.part"))) == 2
    with atomic_write("model[1]"):
        pass
    assert [path.name[:13] for path in folder.glob(".*.part")] == [".model[1].old"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_summary_that_cannot_be_printed_says_that_the_model_was_saved(job):
    with open("/dev/full", "w") as full:  # noqa: PTH123
        command = [*COMMAND, job, "forget", "model", "--user", "u1", "-o", "model"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert done.stderr.splitlines()[-1].startswith("error: model was saved, but")
    assert not knows(fl.load("model"), job, "u1")
