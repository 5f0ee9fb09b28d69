"""Compiled passes over encoded rows.

Each feature owns one aligned row of a float32 table: its factors, then a tail of four numbers (see `active`).
`passes` walks the examples, and is shared. A model is one module with its cross term, listed in `passes.CROSSES`:

    factor_floats(shape)        floats in a row before the tail
    factor_view(table, shape)   the factors in the table, without their padding
    shared_weights(shape)       starting weights that belong to no one feature, as a flat array
    Work, work(shape, shared, longest_row)      one thread's buffers; `shared` is [weights, accumulators]
    cross(work, active, count, training)        the cross term; when training it also fills `active.squares`
    descend(work, active, count, slope, rule)   the step that `active.keeps` and `active.steps` describe
"""
