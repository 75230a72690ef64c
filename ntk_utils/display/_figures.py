"""The book's colours and plot style, and figures with captions."""

import base64
import io
from dataclasses import dataclass, field
from html import escape

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from ntk_utils.display._output import publish, require_text

_SAVED_DPI = 150
_SHOWN_DPI = 100
# Squared RGB distance times the root of the pixel count.
_INVISIBLE_ERROR = 1000


@dataclass(frozen=True)
class _Colors:
    """Colours by role, from the colour-blind-safe palette of Okabe and Ito."""

    theory: str = "#000000"
    measured: str = "#D55E00"
    ntk: str = "#0072B2"
    nngp: str = "#009E73"
    network: str = "#CC79A7"
    baseline: str = "#808080"
    cycle: list[str] = field(
        default_factory=lambda: [
            *("#0072B2", "#D55E00", "#009E73", "#CC79A7"),
            *("#E69F00", "#56B4E9", "#000000", "#F0E442"),
        ]
    )


#: Colours by role (``theory``, ``measured``, ``ntk``, ``nngp``, ``network``, ``baseline``) and
#: ``cycle``, a colour-blind-safe list.
COLORS = _Colors()


def use_style() -> None:
    """Set matplotlib's defaults to the book's: its colours, and type that a phone can show.

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> with plt.rc_context():
    ...     use_style()
    ...     plt.rcParams["image.cmap"]
    'viridis'
    """
    plt.style.use(
        {
            "axes.prop_cycle": plt.cycler(color=COLORS.cycle),
            "axes.spines.right": False,
            "axes.spines.top": False,
            "axes.titlesize": 12,
            "figure.constrained_layout.use": True,
            "figure.facecolor": "white",
            "figure.figsize": (6.4, 3.8),
            "font.size": 12,
            "image.cmap": "viridis",
            "legend.fontsize": 10.5,
            "legend.frameon": False,
            "lines.linewidth": 1.8,
            "lines.markersize": 5,
            "xtick.labelsize": 11,
            "ytick.labelsize": 11,
        }
    )


def show(fig: Figure, *, caption: str, alt: str) -> None:
    """Show a figure with its caption and close it.

    The image is a small PNG on white, so it stays legible on a dark page.

    Parameters
    ----------
    fig : matplotlib.figure.Figure
        The figure.
    caption : str
        What to conclude from it, in plain text.
    alt : str
        What it looks like, in plain text, for a reader who cannot see it.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> fig = Figure()
    >>> _ = fig.subplots().plot([0, 1])
    >>> show(fig, caption="It grows.", alt="A rising line.")
    <Figure: A rising line.>
    It grows.
    """
    if not isinstance(fig, Figure):
        raise TypeError(f"fig is a {type(fig).__name__}; pass the Figure, such as ax.figure.")
    require_text(caption=caption, alt=alt)
    publish_image(*encode(fig), caption, alt)
    publish_caption(caption, alt)


def encode(fig: Figure) -> tuple[str, int]:
    """Close ``fig`` and return it as a base64 PNG, with the width in pixels to show it at."""
    drawn, packed = io.BytesIO(), io.BytesIO()
    try:
        fig.savefig(
            drawn,
            format="png",
            dpi=_SAVED_DPI,
            facecolor="white",
            bbox_inches="tight",
            pil_kwargs={"compress_level": 0},  # it is read back at once
        )
    finally:
        plt.close(fig)
    image = Image.open(drawn).convert("RGB")
    _quantise(image).save(packed, format="png", optimize=True)
    return base64.b64encode(packed.getvalue()).decode(), image.width * _SHOWN_DPI // _SAVED_DPI


def _quantise(image: Image.Image) -> Image.Image:
    """At most 256 colours. Pillow's own methods band a colour map or tint the white."""
    packed = np.asarray(image, np.uint32) @ np.array([1 << 16, 1 << 8, 1], np.uint32)
    codes, pixels, counts = np.unique(packed.ravel(), return_inverse=True, return_counts=True)
    colors = (codes[:, None] >> np.array([16, 8, 0])) & 255
    # Add the colour that is worst served so far, weighting it by how much of it there is.
    palette: list[int] = []
    nearest, error = np.zeros(len(colors), np.uint8), np.full(len(colors), 1e6)
    weight = np.sqrt(counts)
    while len(palette) < 256 and (error * weight).max() > _INVISIBLE_ERROR:
        palette.append(int(np.argmax(error * weight)))
        distance = ((colors - colors[palette[-1]]) ** 2).sum(axis=1)
        nearest[distance < error] = len(palette) - 1
        error = np.minimum(error, distance)
    result = Image.fromarray(nearest[pixels].reshape(packed.shape))
    result.putpalette(colors[palette].ravel().tolist())
    return result


def publish_image(png: str, width: int, caption: str, alt: str) -> None:
    publish(
        {"image/png": png, "text/plain": f"<Figure: {alt}>"},
        {"kind": "figure", "caption": caption, "alt": alt},
        **{"image/png": {"width": width, "alt": alt}},
    )


def publish_caption(caption: str, alt: str) -> None:
    html = (
        f"<p><em>{escape(caption)}</em></p>"
        f"<details><summary>Description of the figure</summary>{escape(alt)}</details>"
    )
    publish({"text/html": html, "text/plain": caption}, {"kind": "caption"})
