"""Events and features: read from tables, held as codes."""
