"""Plots. matplotlib is imported only here, and only when one is drawn."""

from collections.abc import Sequence
from typing import Any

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
