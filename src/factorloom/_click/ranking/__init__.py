"""Ranking many candidates for one context, without repeating the context in each row."""

from factorloom._click.ranking.candidates import Candidates

__all__ = ["Candidates"]
