"""The masks that hold events out, on plain arrays."""

import numpy as np

from factorloom._recommend import holdouts


def test_a_global_cut_keeps_equal_times_together_and_never_holds_an_unknown_time():
    time = np.array([1, 2, 3, 4, 5, 6, 7, 8, 9, 9, np.nan])
    assert time[holdouts.after_global_cut(time)].tolist() == [9, 9]
    assert not holdouts.after_global_cut(time, share=0.1).any()


def test_each_users_latest_baskets_are_held_out_but_never_their_first():
    user = np.array([0, 0, 0, 1, 1, 2, 2, 2, 2, 2, 2])
    time = np.array([7, 2, 7, 5, 5, 1, 2, 3, 4, 5, 6.0])
    held = holdouts.latest_of_each_user(user, time)
    assert list(zip(user[held], time[held], strict=True)) == [(0, 7), (0, 7), (2, 5), (2, 6)]


def test_a_random_item_is_held_out_with_all_its_users_events():
    user = np.repeat(np.arange(30), 20)
    item = np.tile(np.arange(10), 60)
    held = holdouts.random_items_of_each_user(user, item, seed=0).reshape(30, 2, 10)
    assert (held[:, 0] == held[:, 1]).all()
    assert (held[:, 0].sum(axis=1) == 2).all()
    assert len(np.unique(held[:, 0], axis=0)) > 10
