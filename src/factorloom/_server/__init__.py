"""Models over HTTP, with a page to explore them."""
