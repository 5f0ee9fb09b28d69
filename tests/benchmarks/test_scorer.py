import pytest

from benchmarks.scorer import score


@pytest.fixture
def scored(tmp_path):
    def run(lists):
        texts = (
            "user,place\na,0\n",
            "user,hour,place\na,9,1\na,9,2\nb,9,1\nb,20,03\n",
            "user,hour,rank,place\n" + lists,
        )
        for name, text in zip("xyz", texts, strict=True):
            (tmp_path / name).write_text(text)
        return score(*(tmp_path / name for name in "xyz"), k=2)

    return run


def test_it_averages_over_users_and_then_over_hours(scored):
    """At 9, `a` finds one of two within k and `b` has no list; at 20, `b` finds their one."""
    figures = scored("a,9,1,1\na,9,2,7\na,9,3,2\nb,20,1,3\nb,20,2,03\n")
    assert figures == {"precision": (0.25 + 0.5) / 2, "recall": (0.25 + 1) / 2}


@pytest.mark.parametrize(
    ("lists", "why"), [("a,9,1,0\n", "visited"), ("a,9,1,1\na,9,1,2\na,9,1,3\n", "over 2")]
)
def test_it_refuses_lists_that_cheat(scored, lists, why):
    with pytest.raises(ValueError, match=why):
        scored(lists)
