"""The ranker's second head: where a user goes next, from the live counts."""
