"""The place job's data: check-ins and queries, and how they are read, filtered and saved."""
