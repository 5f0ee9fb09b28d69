"""Defaults that the command's help shows too, so this module imports nothing."""

PAPER_MODEL = "tenmf-paper"
TRIALS = 12  # The fits that a place model gets, by default, to choose its settings.
SAMPLE = 3000  # The most check-ins of a replay that are scored, by default.
