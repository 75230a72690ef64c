"""Layers that turn an image into a vector."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ntk_utils._checks import Array
from ntk_utils.kernels.covariance import Covariance, same_pixel
from ntk_utils.nets.gradients import AffineGradient
from ntk_utils.nets.layer import Draw, Layer, Shape, Stage


@dataclass(frozen=True)
class Flatten(Layer):
    r"""Lay an image out as one vector.

    Both kernels become their mean over equal pixels, :math:`\operatorname{mean}_p \Sigma_{p,p}`.

    Examples
    --------
    >>> import numpy as np, ntk_utils as ntk
    >>> ntk.Network(ntk.Flatten(), ntk.Dense()).nngp(np.full((1, 2, 2, 1), 3.0))
    array([[9.]])
    """

    def after(self, stage: Stage) -> Stage:
        # Units from different pixels have different variances, so no one Gaussian describes them.
        return Stage(False, stage.wide, stage.gaussian and not stage.images)

    def initialize(self, shape: Shape, width: int | None, draw: Draw) -> tuple[list[Array], Shape]:
        return [], (math.prod(shape),)

    def forward(self, params: Sequence[Array], h: Array) -> tuple[Array, Shape]:
        return h.reshape(len(h), -1), h.shape

    def backward(
        self, params: Sequence[Array], saved: Shape, signal: Array
    ) -> tuple[Array, list[AffineGradient]]:
        return signal.reshape(len(signal), *saved), []

    def kernel_map(self, k: Covariance) -> None:
        if k.nngp.ndim > 2:
            k.width = k.width and k.width * math.prod(k.nngp.shape[:2])
            k.apply(lambda kernel: _pixel_mean(same_pixel(kernel)))


@dataclass(frozen=True)
class GlobalAvgPool(Layer):
    r"""Average each channel over the image.

    Both kernels become their mean over all pairs of pixels,
    :math:`\operatorname{mean}_{p,p'} \Sigma_{p,p'}`, so the cost grows as the square of the
    number of pixels.

    Examples
    --------
    >>> import numpy as np, ntk_utils as ntk
    >>> image = np.array([0.0, 2.0, 4.0, 6.0]).reshape(1, 2, 2, 1)
    >>> ntk.Network(ntk.GlobalAvgPool(), ntk.Dense()).nngp(image)
    array([[9.]])
    """

    needs_images = True
    mixes_pixels = True

    def after(self, stage: Stage) -> Stage:
        return Stage(False, stage.wide, stage.gaussian)

    def initialize(self, shape: Shape, width: int | None, draw: Draw) -> tuple[list[Array], Shape]:
        return [], shape[-1:]

    def forward(self, params: Sequence[Array], h: Array) -> tuple[Array, Shape]:
        return h.mean(axis=(1, 2)), h.shape

    def backward(
        self, params: Sequence[Array], saved: Shape, signal: Array
    ) -> tuple[Array, list[AffineGradient]]:
        share = signal[:, :, None, None] / (saved[1] * saved[2])
        return np.broadcast_to(share, (len(signal), *saved)), []

    def kernel_map(self, k: Covariance) -> None:
        k.apply(_pixel_mean)


def _pixel_mean(kernel: Array) -> Array:
    by_pixel = kernel.reshape(-1, math.prod(kernel.shape[-2:]))
    return (np.ones(len(by_pixel)) @ by_pixel).reshape(kernel.shape[-2:]) / len(by_pixel)
