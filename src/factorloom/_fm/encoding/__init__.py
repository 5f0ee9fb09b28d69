"""From tables and sparse text to `Rows`.

Training data is read once. A survey gives each distinct value a provisional code and counts it; an encoder is built
from the counts, and the codes are then mapped to its features. The encoder is saved in the model.
"""
