"""Place recommendation from check-ins."""
