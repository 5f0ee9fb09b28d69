import factorloom as fl
from docs import make_reference


def test_the_reference_is_up_to_date():
    assert make_reference.PAGE.read_text() == make_reference.page(), "run `make docs`"


def test_the_reference_names_all_that_is_public():
    assert [name for name in fl.__all__ if f"`{name}`" not in make_reference.PAGE.read_text()] == []
