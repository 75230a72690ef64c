"""Curves that move with a slider. matplotlib fixes the axes; ``slider.js`` only draws."""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from html import escape
from importlib import resources
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from ntk_utils._checks import Array, as_count, as_real
from ntk_utils.display._figures import COLORS, encode, publish_caption
from ntk_utils.display._output import publish, require_text

# Positions are sent as whole thousandths of an axis: finer than a pixel, and short.
_GRID = 1000
_DASHES = [(), (4, 2), (1, 1.5), (5, 1.5, 1, 1.5)]
_ROLES = ("theory", "measured", "ntk", "nngp", "network", "baseline")
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


@dataclass
class _Series:
    label: str
    x: Array  # (1, points) if fixed, else (frames, points); likewise y
    y: Array
    dots: bool
    color: str = ""
    dashes: tuple[float, ...] = ()

    def frame(self, index: int) -> tuple[Array, Array]:
        return self.x[index % len(self.x)], self.y[index % len(self.y)]


def slider(
    x: ArrayLike,
    curves: Mapping[str, ArrayLike],
    *,
    name: str,
    values: Iterable[float | str],
    xlabel: str,
    ylabel: str,
    caption: str,
    alt: str,
    points: Mapping[str, tuple[ArrayLike, ArrayLike]] | None = None,
    logx: bool = False,
    logy: bool = False,
    ylim: tuple[float, float] | None = None,
    start: int = 0,
) -> None:
    """Show curves that a reader moves with a slider, without a kernel or a network.

    Where scripts do not run, and in print, three panels take its place: the first frame, the
    starting or else the middle one, and the last. All text is plain: write symbols in Unicode, not
    TeX.

    Parameters
    ----------
    x : array of shape (points,) or (frames, points)
        Where the curves are evaluated.
    curves : mapping from label to array of shape (frames, points), or (points,) if fixed
        A label that names a role in ``COLORS``, such as "NTK", gets its colour.
    name : str
        What the slider sets.
    values : sequence of length frames
        Its value in each frame.
    xlabel, ylabel, caption, alt : str
        The axes' labels, what to conclude from the figure, and what it looks like.
    points : mapping from label to (x, y), optional
        Markers; each array may be fixed or have a row for each frame.
    logx, logy : bool
        Logarithmic axes. Values that are not positive fall off the edge.
    ylim : (float, float), optional
        The vertical range; by default it holds every frame.
    start : int
        The index of the frame shown first.

    Examples
    --------
    >>> x = np.linspace(0, 1, 50)
    >>> slider(
    ...     x, {"power": [x, x**2, x**3]}, name="k", values=[1, 2, 3], xlabel="x", ylabel="xᵏ",
    ...     caption="Higher powers stay low for longer.", alt="A curve that sags.",
    ... )
    <Slider over k: A curve that sags.>
    Higher powers stay low for longer.
    """
    require_text(name=name, xlabel=xlabel, ylabel=ylabel, caption=caption, alt=alt)
    labels = [_format_value(value) for value in values]
    if len(labels) < 2:
        raise ValueError(f"values has {len(labels)} entries; a slider needs at least two.")
    if as_count(start, "start", minimum=-len(labels)) >= len(labels):
        raise ValueError(f"start={start} is not a frame; pass an index below {len(labels)}.")
    start = int(start) % len(labels)
    series = [_series(label, x, y, len(labels), dots=False) for label, y in curves.items()]
    series += [_series(label, *xy, len(labels), dots=True) for label, xy in (points or {}).items()]
    if not series:
        raise ValueError("curves is empty; pass at least one curve.")
    _assign_styles(series)

    ax = Figure(figsize=(6.4, 4)).subplots()
    ax.set(xlabel=xlabel, ylabel=ylabel)
    _fix_axes(ax, series, logx, logy, ylim)
    spec = {
        "name": name,
        "values": labels,
        "start": start,
        "alt": alt,
        "x": {"label": xlabel, "ticks": _ticks(ax.xaxis)},
        "y": {"label": ylabel, "ticks": _ticks(ax.yaxis)},
        "series": [
            vars(one) | {"x": _positions(ax.xaxis, one.x), "y": _positions(ax.yaxis, one.y)}
            for one in series
        ],
    }
    png, width = encode(_still_frames(ax, series, name, labels, start))
    script = resources.files("ntk_utils.display").joinpath("slider.js").read_text("utf-8")
    html = (
        f'<div class="ntk-slider" data-spec="{escape(json.dumps(spec, separators=(",", ":")))}">'
        f'<img src="data:image/png;base64,{png}" alt="{escape(alt)}" width="{width}"></div>'
        f"<script>{' '.join(line.strip() for line in script.splitlines())}</script>"
    )
    publish(
        {"text/html": html, "image/png": png, "text/plain": f"<Slider over {name}: {alt}>"},
        {"kind": "slider", "caption": caption, "alt": alt},
        **{"image/png": {"width": width, "alt": alt}},
    )
    publish_caption(caption, alt)


def _series(label: str, x: ArrayLike, y: ArrayLike, frames: int, *, dots: bool) -> _Series:
    xs, ys = as_real(x, f"x of {label!r}"), as_real(y, f"y of {label!r}")
    shapes_fit = all(a.ndim == 1 or (a.ndim == 2 and len(a) == frames) for a in (xs, ys))
    if not shapes_fit or xs.shape[-1] != ys.shape[-1] or ys.size == 0:
        raise ValueError(
            f"{label!r} has x of shape {xs.shape} and y of shape {ys.shape}; give each the shape "
            f"(points,) or ({frames}, points), with one row for each of the values."
        )
    return _Series(str(label), np.atleast_2d(xs), np.atleast_2d(ys), dots)


def _assign_styles(series: list[_Series]) -> None:
    for one in series:
        if one.label.lower() in _ROLES:
            one.color = getattr(COLORS, one.label.lower())
    free = [color for color in COLORS.cycle if all(color != one.color for one in series)]
    for index, one in enumerate(one for one in series if not one.color):
        one.color = free[index % len(free)]
    for index, one in enumerate(one for one in series if not one.dots):
        one.dashes = _DASHES[index % len(_DASHES)]


def _fix_axes(
    ax: Axes, series: list[_Series], logx: bool, logy: bool, ylim: tuple[float, float] | None
) -> None:
    ax.set(xscale="log" if logx else "linear", yscale="log" if logy else "linear")
    ends = []
    for axis, log in (("x", logx), ("y", logy)):
        everything = np.concatenate([getattr(one, axis).ravel() for one in series])
        visible = everything[everything > 0] if log else everything
        if visible.size == 0:
            raise ValueError(f"log{axis}=True, but no {axis} is positive; use a linear axis.")
        ends.append([visible.min(), visible.max()])
    ax.update_datalim(np.transpose(ends))
    ax.autoscale_view()
    if ylim is not None and not (0 if logy else -math.inf) < ylim[0] < ylim[1] < math.inf:
        raise ValueError(f"ylim={ylim} is not a range on this axis; pass (bottom, top).")
    ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim() if ylim is None else ylim)


def _positions(axis: Axis, data: ArrayLike) -> Any:
    scale = axis.get_transform().transform
    low, high = scale(np.asarray(axis.get_view_interval()))
    fractions = (scale(np.ravel(data)).reshape(np.shape(data)) - low) / (high - low)
    return np.rint(_GRID * np.clip(fractions, -9, 9)).astype(int).tolist()


def _ticks(axis: Axis) -> list[tuple[int, str]]:
    low, high = axis.get_view_interval()
    ticks = [tick for tick in axis.get_majorticklocs() if low <= tick <= high]
    if len(ticks) < 2:
        ticks += [tick for tick in axis.get_minorticklocs() if low <= tick <= high]
    ticks, step = sorted(ticks), math.ceil(len(ticks) / 6) or 1
    zero = next((i for i, tick in enumerate(ticks) if abs(tick) < 1e-9 * (high - low)), 0)
    ticks = ticks[zero % step if axis.get_scale() == "linear" else 0 :: step]
    texts = [f"{0 if abs(tick) < 1e-9 * (high - low) else tick:.6g}" for tick in ticks]
    if axis.get_scale() == "log":
        texts = [_power_of_ten(tick) for tick in ticks]
    return list(zip(_positions(axis, ticks), (t.replace("-", "−") for t in texts), strict=True))


def _power_of_ten(tick: float) -> str:
    power = round(math.log10(tick))
    if abs(power) > 2 and math.isclose(tick, 10.0**power):
        return "10" + str(power).translate(_SUPERSCRIPTS)
    return f"{tick:.3g}"


def _format_value(value: float | str) -> str:
    if isinstance(value, str):
        return value
    if 100 <= abs(value) < 1e6:
        return f"{value:.0f}"
    return f"{value:.3g}".replace("inf", "∞")


def _still_frames(
    axes: Axes, series: list[_Series], name: str, labels: list[str], start: int
) -> Figure:
    """A few frames, each in a panel with the scales and limits of ``axes``."""
    last = len(labels) - 1
    shown = sorted({0, start if 0 < start < last else len(labels) // 2, last})
    fig = Figure(figsize=(6.4, 3), layout="constrained")
    panels = fig.subplots(1, len(shown), sharex=True, sharey=True)
    panels[0].set(xscale=axes.get_xscale(), yscale=axes.get_yscale())
    panels[0].set(xlim=axes.get_xlim(), ylim=axes.get_ylim())
    for panel, index in zip(panels, shown, strict=True):
        panel.set_title(f"{name} = {labels[index]}", size="medium")
        for one in series:
            style = {"marker": "o", "ls": "", "ms": 3} if one.dots else {"ls": (0, one.dashes)}
            panel.plot(*one.frame(index), label=one.label, color=one.color, **style)
    fig.supxlabel(axes.get_xlabel(), size="medium")
    fig.supylabel(axes.get_ylabel(), size="medium")
    fig.legend(
        handles=panels[0].lines,
        loc="outside upper center",
        ncols=min(len(series), 3),
        frameon=False,
    )
    return fig
