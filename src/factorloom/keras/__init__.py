"""FM and FFM as Keras 3 layers. It needs the `keras` extra, and one of Keras's back ends."""

from factorloom._runtime.extras import require_extra

require_extra("keras")

from factorloom.keras._converting import encode, from_model, to_model  # noqa: E402
from factorloom.keras._layers import FFMLayer, FMLayer  # noqa: E402

__all__ = ["FFMLayer", "FMLayer", "encode", "from_model", "to_model"]
