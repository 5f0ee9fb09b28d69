"""A click model on labelled rows: its metrics, overall and by segment."""
