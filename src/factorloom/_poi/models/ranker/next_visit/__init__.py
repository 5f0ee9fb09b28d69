"""The ranker's head for the question "where will this user go next?".

A moment is one such query. Rough odds over all places choose its candidates (`candidates`), the
live counts give their signals (`kernels`), and a machine ranks them (`head`). The machine is
trained on a replay of past check-ins (`replay`).
"""
