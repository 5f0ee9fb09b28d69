"""Weighted CP decomposition of sparse tensors of any order, with an optional graph on each mode."""

from factorloom.tensor._fit import CP, fit_cp
from factorloom.tensor._sparse import SparseTensor

__all__ = ["CP", "SparseTensor", "fit_cp"]

CP.__module__ = SparseTensor.__module__ = fit_cp.__module__ = __name__
