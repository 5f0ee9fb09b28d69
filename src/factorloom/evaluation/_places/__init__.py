"""Tests of place models: new places by the hour, a replay of the next place, and studies."""
