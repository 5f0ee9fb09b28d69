"""Models from other tools, and rows for them."""
