"""The formulas of the metrics, on bare arrays. Training and evaluation both use them."""
