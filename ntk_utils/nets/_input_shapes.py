"""The shapes of example that a stack of layers takes."""

from collections.abc import Sequence

from ntk_utils.nets.layer import Layer, Shape
from ntk_utils.nets.pooling import Flatten


def check_input_shape(layers: Sequence[Layer], shape: Shape, subject: str) -> None:
    """Refuse a shape that ``layers``, which include the inner ones, cannot take."""
    if isinstance(layers[0], Flatten):
        return
    if any(layer.needs_images for layer in layers):
        if len(shape) != 3:
            raise ValueError(
                f"{subject} has shape {shape}, but this network takes images shaped (height, "
                "width, channels); reshape them, with x[..., None] for a single channel."
            )
    elif len(shape) != 1 and not (len(shape) == 3 and Flatten() in layers):
        raise ValueError(
            f"{subject} has shape {shape}, but this network takes vectors and has no read-out "
            "for images; use x.reshape(len(x), -1), or start it with Flatten()."
        )
