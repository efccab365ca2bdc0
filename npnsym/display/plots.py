"""Plots. matplotlib is imported only here, and only when one is drawn."""

from collections.abc import Mapping, Sequence
from typing import Any

from npnsym.errors import InputError

_MOST_LABELS = 25

# A label, orders, and the digits at each.
Curve = tuple[str, Sequence[int], Sequence[float]]


def convergence(curves: Sequence[Curve], goal: int, ax: Any = None) -> Any:
    """Digits in agreement against the order; a curve with no orders is a level line."""
    import matplotlib.pyplot as plt
    from matplotlib.ticker import MaxNLocator

    if ax is None:
        ax = plt.subplots(figsize=(8, 4), layout="constrained")[1]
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
    import matplotlib.pyplot as plt
    import numpy as np
    from matplotlib.colors import PowerNorm
    from matplotlib.ticker import MaxNLocator

    axes = np.ravel(
        plt.subplots(2, 2, figsize=(8, 6.5), layout="constrained")[1] if ax is None else ax
    )
    if len(axes) != len(panels):
        raise InputError(f"ax holds {len(axes)} axes. Give {len(panels)}, as from subplots(2, 2).")
    for own, (title, values) in zip(axes, panels.items()):
        image = own.imshow(values, cmap="Greys", norm=PowerNorm(0.5, vmin=0))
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
