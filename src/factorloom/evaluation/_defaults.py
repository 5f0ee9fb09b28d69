"""Defaults that `--help` shows too. This module imports nothing, so that the help starts fast."""

PAPER_MODEL = "tenmf-paper"

# The most fits that a model gets to choose its settings.
TRIALS = 12

# The most queries of a replay that are scored.
SAMPLE = 3000
