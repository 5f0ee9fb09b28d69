"""What models derive from check-ins: graphs, hours, regions, histories and statistics of places."""
