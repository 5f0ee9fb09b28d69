"""Turn tables and sparse rows into `EncodedRows`.

Each kind of input has a builder and an encoder. The builder sees the training rows once: it gives
each distinct value a provisional code, and counts it. From the counts it builds the encoder, which
is saved in the model and encodes all later rows.
"""
