"""Reading check-ins, friends, places and queries."""
