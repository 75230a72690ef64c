"""The shapes of example that a stack of layers takes."""

from collections.abc import Sequence

from ntk_utils._warn import warn_caller
from ntk_utils.nets.layer import Layer, Shape
from ntk_utils.nets.pooling import Flatten


def check_input_shape(layers: Sequence[Layer], shape: Shape, subject: str) -> None:
    """Refuse a shape that the layers, inner ones included, cannot take; doubt an unlikely one."""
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
    if len(shape) == 3 and _looks_channels_first(*shape):
        warn_caller(
            f"{subject} has shape {shape}, which looks channels-first but is read as (height, "
            f"width, channels), with {shape[2]} channels. If the channels come first, use "
            "np.moveaxis(x, 1, -1); if not, ignore this warning."
        )


def _looks_channels_first(channels: int, height: int, width: int) -> bool:
    """A grey or colour picture of ordinary proportions, and not a long sequence in one row."""
    return channels in (1, 3) and 4 < min(height, width) >= max(height, width) / 2
