"""Plots. matplotlib is imported only here, and only when one is drawn."""

from collections.abc import Mapping, Sequence
from typing import Any

from npnsym.errors import InputError

_MOST_LABELS = 25

# A label, orders, and the digits at each.
Curve = tuple[str, Sequence[int], Sequence[float]]


def convergence(curves: Sequence[Curve], goal: int, ax: Any = None) -> Any:
    """Digits in agreement against the order; a curve with no orders is a level line."""
    from matplotlib.ticker import MaxNLocator

    (ax,) = _axes(ax, 1, 1, (8, 4))
    for index, (label, orders, digits) in enumerate(curves):
        style = {"label": label, "color": f"C{index % 10}"}
        if orders:
            ax.plot(orders, digits, marker="o", markersize=5 if len(orders) < 8 else 2, **style)
        else:
            ax.axhline(digits[0], linestyle="--", linewidth=1, **style)
    ax.set(
        xlabel="order of the truncation",
        ylabel="digits in agreement",
        ylim=(-0.03 * goal, 1.05 * goal),
    )
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.grid(alpha=0.3)
    if curves:
        ax.legend(fontsize="small", loc="lower right")
    return ax


def matrices(panels: Mapping[str, Any], labels: Sequence[Any] | None, ax: Any = None) -> Any:
    """Nonnegative matrices in grey, on a square-root scale so that weak entries show."""
    from matplotlib import colormaps
    from matplotlib.colors import PowerNorm
    from matplotlib.ticker import MaxNLocator

    axes, greys = _axes(ax, 2, 2, (8, 6.5)), colormaps["Greys"].with_extremes(bad="aliceblue")
    for own, (title, values) in zip(axes, panels.items()):
        image = own.imshow(values, cmap=greys, norm=PowerNorm(0.5, vmin=0))
        own.set(title=title, xlabel="variable j", ylabel="variable i")
        own.figure.colorbar(image, ax=own, label="absolute value")
        for axis, turn in ((own.xaxis, 90), (own.yaxis, 0)):
            if labels is not None and len(labels) <= _MOST_LABELS:
                axis.set_ticks(
                    range(len(labels)), list(map(str, labels)), rotation=turn, parse_math=False
                )
            else:
                axis.set_major_locator(MaxNLocator(integer=True))
    return axes[0].figure


def _axes(ax: Any, rows: int, columns: int, size: tuple[float, float]) -> Any:
    import matplotlib.pyplot as plt
    import numpy as np

    axes = np.ravel(
        plt.subplots(rows, columns, figsize=size, layout="constrained")[1] if ax is None else ax
    )
    if len(axes) != rows * columns:
        raise InputError(f"ax holds {len(axes)} axes. Give those of subplots({rows}, {columns}).")
    return axes


def nonparanormal(
    grids: Sequence[Any],
    surface: Any,
    marginal: Any,
    scores: Any,
    names: Sequence[str],
    typeset: bool,
    ax: Any,
) -> Any:
    """Contours if there is a `surface`, then the first variable's density and gaussianizer."""
    import numpy as np

    count = 2 if surface is None else 3
    axes = _axes(ax, 1, count, (3.8 * count, 3.4))
    if surface is not None:
        # Levels that each enclose a like share of the mass show even a sharp peak's surroundings.
        heights = np.sort(surface[np.isfinite(surface)], axis=None)
        levels = heights[
            np.searchsorted(np.cumsum(heights), np.linspace(0.03, 0.93, 10) * heights.sum())
        ]
        contours = axes[0].contour(*grids, surface, np.unique(levels), norm="log", linewidths=1)
        axes[0].figure.colorbar(contours, ax=axes[0], label="density", format="%.2g")
        axes[0].set_title("Joint density")
        axes[0].set_ylabel(names[1], parse_math=typeset)
    curves = (
        ("Marginal", "density", marginal),
        ("Transformation", "Gaussian value x = h(y)", scores),
    )
    for own, (title, label, values) in zip(axes[-2:], curves):
        own.plot(grids[0], values)
        own.set(title=title, ylabel=label)
    for own in axes:
        own.set_xlabel(names[0], parse_math=typeset)
    return axes[0].figure


def graph(names: Sequence[Any], weights: Mapping[tuple[int, int], float], ax: Any) -> Any:
    import numpy as np
    from matplotlib.collections import LineCollection

    (own,) = _axes(ax, 1, 1, (6.5, 5))
    angles = np.pi / 2 - 2 * np.pi * np.arange(len(names)) / len(names)
    places = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    values = np.array(list(weights.values()))
    top = abs(values).max(initial=0.01)
    segments = [places[list(pair)] for pair in weights]
    lines = LineCollection(
        segments,
        array=values,
        cmap="coolwarm",
        clim=(-top, top),
        linewidths=1 + 3 * abs(values) / top,
    )
    own.add_collection(lines)
    own.scatter(*places.T, color="black", s=20, zorder=3)
    for name, place in zip(names, places) if len(names) <= 2 * _MOST_LABELS else ():
        side = "center" if abs(place[0]) < 0.1 else "left" if place[0] > 0 else "right"
        own.text(*1.08 * place, str(name), ha=side, va="center", fontsize="small", parse_math=False)
    own.set(aspect="equal", xlim=(-1.4, 1.4), ylim=(-1.2, 1.2))
    own.set_axis_off()
    own.figure.colorbar(lines, ax=own, label="partial correlation", shrink=0.8)
    return own
