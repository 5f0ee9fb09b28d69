"""Place recommendation from check-ins."""

from factorloom._poi import old_pickles  # noqa: F401 - unpickling imports this package first
