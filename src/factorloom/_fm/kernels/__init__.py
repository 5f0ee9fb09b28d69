"""The parts from which the click models' kernels are built.

Each feature owns one aligned row of a float32 table: its factors, then a tail of four numbers (see `active`).
"""
