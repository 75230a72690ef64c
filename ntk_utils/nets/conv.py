"""The convolution of images shaped (examples, height, width, channels)."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np

from ntk_utils._checks import Array, as_count, require_choice
from ntk_utils.kernels.covariance import Covariance
from ntk_utils.nets.affine import Affine, resolve_width
from ntk_utils.nets.gradients import AffineGradient
from ntk_utils.nets.layer import Draw, Shape
from ntk_utils.nets.pooling import Flatten, GlobalAvgPool  # noqa: F401 - old pickles look here


def _add_shifted(total: Array, source: Array, shifts: dict[int, int], wrap: bool) -> None:
    """Add source[p + shift] to total[p], with one shift for each axis named."""
    moves = []
    for axis, shift in shifts.items():
        length = source.shape[axis]
        steps = (shift % length, shift % length - length) if wrap else (shift,)
        moves.append([(axis, step, length) for step in steps if abs(step) < length])
    for move in itertools.product(*moves):
        into, out_of = [slice(None)] * source.ndim, [slice(None)] * source.ndim
        for axis, step, length in move:
            into[axis] = slice(max(-step, 0), length - max(step, 0))
            out_of[axis] = slice(max(step, 0), length + min(step, 0))
        total[tuple(into)] += source[tuple(out_of)]


@dataclass(frozen=True)
class Conv(Affine):
    r"""A convolution with stride 1, in the NTK parameterisation.

    It is a :class:`Dense` layer applied to every patch. At infinite width it first averages both
    kernels over the filter's offsets :math:`o`:
    :math:`\Sigma_{p,p'} \mapsto \operatorname{mean}_o \Sigma_{p+o,\,p'+o}`.

    Parameters
    ----------
    channels : int, optional
        Number of filters. By default :meth:`Network.init` supplies its ``width``.
    size : int or (int, int)
        Height and width of a filter. The weights are ``(*size, channels in, channels out)``.
    padding : {"same", "circular", "valid"}
        Zeros outside the image; the image repeated; or only the patches that fit.
    w_std, b_std : float
        As for :class:`Dense`; the fan-in counts the whole patch.

    Examples
    --------
    >>> import numpy as np, ntk_utils as ntk
    >>> net = ntk.Network(ntk.Conv(padding="circular"), ntk.Flatten(), ntk.Dense())
    >>> net.ntk(np.ones((1, 4, 4, 1)))
    array([[2.]])
    """

    channels: int | None = None
    _: KW_ONLY
    size: tuple[int, int] = (3, 3)
    padding: str = "same"
    w_std: float = 1.0
    b_std: float | None = None

    needs_images = True

    def __post_init__(self) -> None:
        if self.channels is not None:
            object.__setattr__(self, "channels", as_count(self.channels, "channels"))
        sides = self.size if isinstance(self.size, tuple | list) else (self.size, self.size)
        if len(sides) != 2:
            raise ValueError(f"size={self.size!r} is not a filter's size; pass (height, width).")
        object.__setattr__(self, "size", tuple(as_count(side, "size") for side in sides))
        require_choice(self.padding, "padding", ("same", "circular", "valid"))
        self._check_scales()

    @property
    def resizes_images(self) -> bool:
        return self.padding == "valid" and self.size != (1, 1)

    def _offsets(self, axis: int) -> range:
        return range(-((self.size[axis] - 1) // 2), self.size[axis] // 2 + 1)

    def _margins(self) -> list[tuple[int, int]]:
        """How far the filter reaches before and after a pixel, along each axis."""
        return [(-self._offsets(axis)[0], self._offsets(axis)[-1]) for axis in (0, 1)]

    def _kept(self, pixels: Shape) -> tuple[slice, ...]:
        """The output pixels: a valid convolution is a same-size one, cropped."""
        if self.padding != "valid":
            return tuple(slice(0, length) for length in pixels)
        if pixels[0] < self.size[0] or pixels[1] < self.size[1]:
            raise ValueError(
                f"A filter of size={self.size} with padding='valid' does not fit in the "
                f"{pixels[0]} by {pixels[1]} pixels that reach it; use fewer or smaller filters, "
                "larger images or padding='same'."
            )
        offsets = (self._offsets(0), self._offsets(1))
        return tuple(slice(-o[0], n - o[-1]) for o, n in zip(offsets, pixels, strict=True))

    def initialize(self, shape: Shape, width: int | None, draw: Draw) -> tuple[list[Array], Shape]:
        channels = resolve_width(self.channels, width)
        pixels = [kept.stop - kept.start for kept in self._kept(shape[:2])]
        return self._draw((*self.size, shape[-1], channels), draw), (*pixels, channels)

    def forward(self, params: Sequence[Array], h: Array) -> tuple[Array, Array]:
        if self.padding != "valid":
            widths = [(0, 0), *self._margins(), (0, 0)]
            h = np.pad(h, widths, "wrap") if self.padding == "circular" else np.pad(h, widths)
        windows = np.lib.stride_tricks.sliding_window_view(h, self.size, axis=(1, 2))
        patches = np.moveaxis(windows, 3, -1).reshape(*windows.shape[:3], -1)
        return self._multiply(params, patches), patches

    def backward(
        self, params: Sequence[Array], saved: Array, signal: Array
    ) -> tuple[Array, list[AffineGradient]]:
        gradient = self.gradient(saved, signal)
        if self.padding == "valid":
            signal = np.pad(signal, [(0, 0), (0, 0), *self._margins(), (0, 0)])
        patches = self._multiply_back(params, signal).reshape(*signal.shape[:-1], *self.size, -1)
        back = np.zeros_like(patches[..., 0, 0, :])
        for i, down in enumerate(self._offsets(0)):
            for j, right in enumerate(self._offsets(1)):
                shifts = {2: -down, 3: -right}
                _add_shifted(back, patches[..., i, j, :], shifts, self.padding == "circular")
        return back, [gradient]

    def _window_sum(self, kernel: Array) -> Array:
        copies = (kernel.ndim - 2) // 2  # of the pixel axes: one for each image, or one for both
        kept = self._kept(kernel.shape[:2])
        for axis in (0, 1):
            total = kernel.copy()
            for offset in self._offsets(axis):
                if offset:
                    shifts = {axis + 2 * copy: offset for copy in range(copies)}
                    _add_shifted(total, kernel, shifts, self.padding == "circular")
            kernel = total
        return np.ascontiguousarray(kernel[kept * copies])

    def kernel_map(self, k: Covariance) -> None:
        k.apply(self._window_sum)
        self._affine_map(k, self.w_std**2 / math.prod(self.size))
        k.width = self.channels
