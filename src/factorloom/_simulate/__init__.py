"""Seeded simulators for the demo, the tests and the benchmarks."""
