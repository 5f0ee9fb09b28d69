"""How a model does in each part of some rows, with 95% intervals."""

import numpy as np
import polars as pl

from factorloom._metrics.clicks import row_log_losses

_Z = 1.96


def segment_figures(
    segments: np.ndarray,
    labels: np.ndarray,
    predictions: np.ndarray,
    weights: np.ndarray,
    constant: float,
    classifies: bool,
) -> pl.DataFrame:
    """A line for each `segment` number. Losses are log losses, or else RMSEs."""
    guesses = predictions, np.full(len(labels), constant)
    own, base = (
        row_log_losses(labels, each) if classifies else (labels - each) ** 2 for each in guesses
    )
    rows = pl.DataFrame(
        {
            "segment": segments,
            "label": labels,
            "prediction": predictions,
            "loss": own,
            "base_loss": base,
            "w": weights,
        }
    )
    w, rate, size = pl.col("w"), pl.col("label"), pl.col("size")

    def mean(value: pl.Expr) -> pl.Expr:
        return (value * w).sum() / w.sum()

    def margin(name: str) -> pl.Expr:
        return _Z * (pl.col(f"{name}_variance") / (size - 1)).sqrt()

    sums = (
        rows.filter(w > 0)
        .group_by("segment")
        .agg(
            *(
                mean(pl.col(name)).alias(name)
                for name in ("label", "prediction", "loss", "base_loss")
            ),
            *(
                mean((pl.col(name) - mean(pl.col(name))) ** 2).alias(f"{name}_variance")
                for name in ("label", "loss")
            ),
            rows=pl.len(),
            size=w.sum() ** 2 / (w**2).sum(),  # the unweighted rows that would tell as much
        )
    )
    middle, reach = rate, margin("label")
    if classifies:  # Wilson's interval, which holds at a rate of 0 too.
        middle = (rate + _Z**2 / 2 / size) / (1 + _Z**2 / size)
        reach = _Z * (rate * (1 - rate) / size + _Z**2 / 4 / size**2).sqrt() / (1 + _Z**2 / size)
    ends = {"label_low": middle - reach, "label_high": middle + reach}
    ends |= {
        "loss_low": (pl.col("loss") - margin("loss")).clip(0),
        "loss_high": pl.col("loss") + margin("loss"),
    }
    figures = sums.with_columns(**ends).sort("segment")
    return (
        figures
        if classifies
        else figures.with_columns(pl.col("loss", "base_loss", "loss_low", "loss_high").sqrt())
    )
