"""Check-ins and queries: reading, filtering, splitting and saving them."""
