"""Bayesian FM by Gibbs sampling (Rendle 2012), drawing each feature's whole vector at once."""

from factorloom._click.solvers.gibbs.sampling import check_settings, first_choice, sample

__all__ = ["check_settings", "first_choice", "sample"]
