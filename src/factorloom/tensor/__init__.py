"""Weighted CP decomposition of sparse tensors of any order, with an optional graph on each mode."""

from factorloom.tensor._fit import CP, fit_cp
from factorloom.tensor._sparse import SparseTensor

__all__ = ["CP", "SparseTensor", "fit_cp"]
