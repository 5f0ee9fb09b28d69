"""`python -m factorloom`."""

from factorloom._cli.main import run

run()
