"""The compiled building blocks of the models' training and scoring passes.

Each feature owns one aligned row of a float32 table. The row holds the feature's factors, and then
a *tail* of four numbers: its linear weight, two AdaGrad accumulators and its rarity.

The kernels, here and in `models`, use these words and letters:

    token   one feature of one example, with its field and its value
    x       a token's value
    v       a feature's vector of factors
    k       the number of factors
    lane    a position in a SIMD vector, or a float's offset in a row of the table
    LINE    16 floats: one cache line, and the widest vector

They reach memory by address, through `at`, `load` and `store` from `_runtime.simd`.
"""
